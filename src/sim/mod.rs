//! Both seams simulated, with scenarios and models of other provisioners.
