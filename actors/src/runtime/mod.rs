//! The handles by which a program starts a runtime, and reaches its instances and runs.

mod erasure;
mod events;
mod failures;
mod foreign;
mod handles;
mod inspection;
mod kernel;
mod signals;
mod turns;
mod users;
mod virtual_clock;

pub use events::Events;
pub use failures::{FailureFilter, Resumed};
pub use handles::{Instance, Run};
pub use kernel::{Kernel, KernelBuilder};
pub use turns::Watch;
pub use virtual_clock::VirtualClock;
pub(crate) use virtual_clock::clock_letter;
