# Graviton, 4 GiB for each vCPU.
# Types that the region does not offer are left out.
name: arm64-general
arch: arm64
targetVcpus: 64
types:
  - m6g.xlarge
  - m6g.2xlarge
  - m7g.xlarge
  - m7g.2xlarge
  - m8g.xlarge
  - m8g.2xlarge
