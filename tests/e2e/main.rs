//! End-to-end tests, through the real binary and real sockets.
//!
//! The ignored ones need root; those in `stock` also need an installed Torque.

#![cfg(test)]

mod check;
mod commands;
mod control;
mod crashes;
mod gpus;
mod jobs;
mod limits;
mod maui;
mod network;
mod nodes;
mod packets;
mod ranking;
mod records;
mod reservations;
mod sandbox;
mod stock;
mod support;
