# From the checkout: micromamba create -f environment.yml
name: natlab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - -r requirements.lock
      - -e .
