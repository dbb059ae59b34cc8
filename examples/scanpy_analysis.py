"""A scanpy analysis with `tl.spectral` in Leiden's place. Needs the `examples` extra.

python examples/scanpy_analysis.py [CELLS.h5ad] [OUTPUT.h5ad]

`X` should be log-normalised. With no file, the cells are the 700 blood cells from 10x Genomics that
come with scanpy.
"""

import sys

import scanpy as sc

import bigspectral


def main(file: str | None = None, output: str = "clustered.h5ad") -> sc.AnnData:
    adata = sc.io.read_h5ad(file) if file else sc.datasets.pbmc68k_reduced()
    if "X_pca" not in adata.obsm:
        sc.pp.pca(adata)

    bigspectral.tl.spectral(adata)
    # Look closer at the largest cluster.
    bigspectral.tl.spectral(adata, 2, "finer", restrict_to=("spectral", ["0"]))

    sc.tl.rank_genes_groups(adata, "finer", method="wilcoxon")
    for name, size in adata.obs["finer"].value_counts(sort=False).items():
        genes = sc.get.rank_genes_groups_df(adata, name)["names"][:5]
        print(f"{name:>4}: {size:,} cells, marked by {', '.join(genes)}")
    adata.write_h5ad(output)
    print(f"Wrote {output}.")
    return adata


if __name__ == "__main__":
    main(*sys.argv[1:])
