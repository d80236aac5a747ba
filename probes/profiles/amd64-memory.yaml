# Intel and AMD, 8 GiB for each vCPU.
# Types that the region does not offer are left out.
name: amd64-memory
arch: amd64
targetVcpus: 64
types:
  - r5.xlarge
  - r5.2xlarge
  - r5a.xlarge
  - r5a.2xlarge
  - r6a.xlarge
  - r6a.2xlarge
  - r6i.xlarge
  - r6i.2xlarge
  - r7i.xlarge
  - r7i.2xlarge
