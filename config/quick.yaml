# A miniature that checks the workflow. Its numbers are not the reproduction. It changes config.yaml.

quick: true
shuffles: 2
masks: 1

fitting:
  centers: 160

datasets:
  burgers:
    heldout: {shares: [0.4, 0.66]}
  cylinder:
    heldout: {shares: [0.66]}
  duffing:
    protocol: {keep: 3500}
    thinning: {stride: 35}
    heldout: {shares: [0.85], outage_period: 20}
  seattle:
    heldout: {shares: [0.4, 0.66]}
  lorenz:
    thinning: {stride: 5, length: 600}
    heldout: {shares: [0.85], outage_period: 100}
  rossler:
    protocol: {keep: 5400}
    thinning: {stride: 10, length: 160}
    heldout: {shares: [0.85], outage_period: 20}
  noaa:
    heldout: {shares: [0.7, 0.5]}
