# Graviton, 2 GiB for each vCPU.
# Types that the region does not offer are left out.
name: arm64-compute
arch: arm64
targetVcpus: 64
types:
  - c6g.xlarge
  - c6g.2xlarge
  - c6gn.xlarge
  - c6gn.2xlarge
  - c7g.xlarge
  - c7g.2xlarge
  - c8g.xlarge
  - c8g.2xlarge
