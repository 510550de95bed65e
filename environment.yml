# conda env create -f environment.yml && conda activate deepmom && deepmom reproduce
name: deepmom
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - tectonic  # the TeX engine; it downloads its packages on first use
  - pip:
      - -r requirements.lock
      - -e .
