# The full reproduction. A file given with --configfile needs only the keys that it changes.
# docs/reproducing.md explains each key. Snapshot numbers start at 1.

quick: false
seed: 0
shuffles: 20
masks: 3

fitting:
  sigma: 1.0
  centers: 200
  residual_tolerance: 0.1

datasets:
  burgers:
    protocol: {shuffle: true, keep: 40, shown: 39}
    heldout: {shares: [0.4, 0.2, 0.66]}
  cylinder:
    path: null # or the original CYLINDER_ALL.mat
    protocol: {shuffle: true, keep: 100, shown: 99}
    heldout: {shares: [0.66, 0.13, 0.265]}
  duffing:
    protocol: {shuffle: true, keep: 35000, shown: 39}
    thinning: {stride: 20}
    heldout: {shares: [0.67, 0.5, 0.85], outage_period: 300, before: 15}
  seattle:
    protocol: {transpose: true, shown: 53}
    heldout: {shares: [0.4, 0.2, 0.66]}
  lorenz:
    protocol: {columns: 30, shown: 16}
    thinning: {stride: 10, length: 10000}
    heldout: {shares: [0.67, 0.5, 0.85], outage_period: 300, masks: 1} # one mask has 33 outages
  rossler:
    protocol: {keep: 60000, columns: 18, shown: 9}
    thinning: {stride: 5, length: 10000}
    heldout: {shares: [0.67, 0.5, 0.85], outage_period: 600, masks: 1}
  noaa:
    path: null # or the monthly NOAAGlobalTemp file
    protocol: {shown: 9}
    heldout: {shares: [0.7, 0.5, 0.9]}

topics: [havok, convolutional, wake_modes, gauss_map, spectral_measures, mpedmd, theory]
