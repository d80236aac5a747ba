# Intel and AMD, 2 GiB for each vCPU.
# Types that the region does not offer are left out.
name: amd64-compute
arch: amd64
targetVcpus: 64
types:
  - c5.xlarge
  - c5.2xlarge
  - c5a.xlarge
  - c5a.2xlarge
  - c6a.xlarge
  - c6a.2xlarge
  - c6i.xlarge
  - c6i.2xlarge
  - c7i.xlarge
  - c7i.2xlarge
