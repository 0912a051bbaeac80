//! `PJRT_Event`: the core's [`Event`], boxed.

use super::abi::{Flag, In, InSlice, calls};
use super::error::{Failure, outcome_from_host, report};
use crate::boundary::{UserData, give, required};
use crate::error::Result;
use crate::runtime::Event;

calls!(
    fn Event_Create(event: *mut Event) {
        *event = give(Event::pending());
    }

    fn Event_Set(event: In<Event>, error_code: u32, error_message: InSlice<u8>) {
        event.own()?.resolve(outcome_from_host(*error_code, error_message.get("error_message")?));
    }

    fn Event_Destroy(event: Option<Box<Event>>) {
        event.take();
    }

    fn Event_IsReady(event: In<Event>, is_ready: Flag) {
        is_ready.set(event.get()?.poll().is_some());
    }

    fn Event_Error(event: In<Event>) {
        event.own()?.wait()?;
    }

    fn Event_Await(event: In<Event>) {
        event.own()?.wait()?;
    }

    fn Event_OnReady(
        event: In<Event>,
        callback: Option<extern "C" fn(*mut Failure, UserData)>,
        user_arg: UserData,
    ) {
        let (callback, user_arg) = (required(*callback, "callback")?, *user_arg);
        event.own()?.on_ready(move |outcome| callback(report(outcome), user_arg));
    }
);

impl In<Event> {
    /// Once the event resolves, a callback or a waiting thread may destroy the handle while we still run.
    fn own(&self) -> Result<Event> {
        self.get().cloned()
    }
}
