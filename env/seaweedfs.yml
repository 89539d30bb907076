# A second S3 server, for the slow suite.
channels: [conda-forge, nodefaults]
dependencies:
  - seaweedfs=4.18
