# From the top of the checkout: micromamba create -f environment.yml
name: koopman-core
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - pip
  # Snakemake is not on conda-forge, so the pinned libraries all come through pip.
  - pip:
      - -r requirements/base.txt
      - -e .
