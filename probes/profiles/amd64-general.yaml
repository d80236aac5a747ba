# Intel and AMD, 4 GiB for each vCPU.
# Types that the region does not offer are left out.
name: amd64-general
arch: amd64
targetVcpus: 64
types:
  - m5.xlarge
  - m5.2xlarge
  - m5a.xlarge
  - m5a.2xlarge
  - m6a.xlarge
  - m6a.2xlarge
  - m6i.xlarge
  - m6i.2xlarge
  - m7i.xlarge
  - m7i.2xlarge
