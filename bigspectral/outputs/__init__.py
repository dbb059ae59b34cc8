"""Files written for users, other than the result store."""
