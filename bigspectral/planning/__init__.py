"""What a job needs, what the machine has, and the plan and engine that follow from them."""
