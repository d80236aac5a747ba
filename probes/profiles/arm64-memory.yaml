# Graviton, 8 GiB for each vCPU.
# Types that the region does not offer are left out.
name: arm64-memory
arch: arm64
targetVcpus: 64
types:
  - r6g.xlarge
  - r6g.2xlarge
  - r7g.xlarge
  - r7g.2xlarge
  - r8g.xlarge
  - r8g.2xlarge
