# From the checkout: micromamba create -f environment.yml
name: natlab
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - -r requirements.lock
      - -e .
