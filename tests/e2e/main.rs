//! End-to-end tests, through the real binary and real sockets.
//!
//! The ignored ones need root; those in `munge` also need MUNGE, and those in `stock` a Torque.

#![cfg(test)]

mod arrays;
mod arrivals;
mod attach;
mod backup;
mod changes;
mod check;
mod commands;
mod confinement;
mod control;
mod crashes;
mod failover;
mod gpu_devices;
mod gpu_placement;
mod gpu_sharing;
mod gpus;
mod hooks;
mod import;
mod interactive;
mod islands;
mod jobs;
mod limits;
mod maui;
mod mom_control;
mod monitoring;
mod munge;
mod network;
mod nodes;
mod operation;
mod outages;
mod packets;
mod parallel;
mod ranking;
mod records;
mod replay;
mod reservations;
mod sandbox;
mod security;
mod simulate;
mod stock;
mod support;
mod systemd;
