//! The library as an archive for C linkers. It is a crate apart, so that other builds do not wait for it.

extern crate vkpjrt;
