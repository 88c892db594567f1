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
    thinning: {stride: 8}
    heldout: {shares: [0.85], outage_period: 100}
  seattle:
    heldout: {shares: [0.4, 0.66]}
  lorenz:
    thinning: {stride: 5, length: 1200}
    heldout: {shares: [0.85], outage_period: 150}
  rossler:
    protocol: {keep: 5400}
    thinning: {stride: 2, length: 2000}
    heldout: {shares: [0.85], outage_period: 150}
  noaa:
    heldout: {shares: [0.7, 0.5]}
