//! Plans written by hand, which reach what the compiler may never emit. Every value is four words.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use parking_lot::Mutex;
use vkpjrt::error::{Code, Error, Result};
use vkpjrt::ir::{Donation, Element, MemoryKind, Port, Signature};
use vkpjrt::plan::{Binding, Constant, Dispatch, Plan, Range, Space, Step};
use vkpjrt::runtime::*;
use vkpjrt::spirv::{Access, Builder, Scalar};

use super::common::{bytes_of, words};

pub const X: Range = at(Space::Argument(0), 0);
pub const Y: Range = at(Space::Argument(1), 0);
pub const OUT: Range = at(Space::Result(0), 0);
pub const TEMPORARY: Range = at(Space::Arena(0), 16);
pub const ONES: Range = at(Space::Constant(0), 0);
pub const MINUS_ONES: Range = at(Space::Constant(0), 16);

const fn at(space: Space, offset: u64) -> Range {
    Range { space, offset, size: 16 }
}

/// `to = left + right`. With several workgroups it runs past the ends of its ranges.
pub fn add(left: Range, right: Range, to: Range) -> Step {
    let bindings =
        [(left, false), (right, false), (to, true)].map(|(range, written)| Binding { range, written });
    Step::Dispatch(Dispatch {
        kernel: 0,
        bindings: bindings.into(),
        workgroups: [1; 3],
        label: "add".into(),
        flops: 4,
        nanoseconds: 4,
    })
}

pub fn copy(from: Range, to: Range) -> Step {
    Step::Copy { from, to }
}

pub fn plan(device: &Device, parameters: usize, steps: Vec<Step>) -> Plan {
    let builder = Builder::new(device.target());
    let [left, right, to] = [Access::Write; 3].map(|access| builder.buffer(Element::U32, 4, access));
    let index = builder.workgroup_id(0) * 4 + builder.local_index();
    let sum = left.load(index, 0, false).value() + right.load(index, 0, false).value();
    to.store(index, 0, Scalar::from_value(Element::U32, sum));
    let port = Port { ty: words(4), memory: MemoryKind::Device };
    Plan {
        signature: Signature {
            parameters: vec![port.clone(); parameters],
            results: vec![port],
            donations: vec![],
        },
        arenas: vec![32],
        constants: vec![Constant::Packed(bytes_of([[1; 4], [u32::MAX; 4]].as_flattened()).into())],
        kernels: vec![builder.finish(4).unwrap()],
        steps,
    }
}

pub fn load(client: &Client, parameters: usize, steps: Vec<Step>) -> LoadedExecutable {
    let device = &client.devices()[0];
    client.load_plan(device, plan(device, parameters, steps)).unwrap()
}

/// The result takes over the first argument.
pub fn load_donating(client: &Client, parameters: usize, steps: Vec<Step>) -> LoadedExecutable {
    let device = &client.devices()[0];
    let mut plan = plan(device, parameters, steps);
    plan.signature.donations.push(Donation { parameter: 0, result: 0 });
    client.load_plan(device, plan).unwrap()
}

/// Counts its argument's first word down, and gives `x + 2 * x[0]`.
pub fn countdown() -> Vec<Step> {
    let body =
        vec![add(OUT, ONES, OUT), Step::Barrier, add(OUT, ONES, OUT), add(TEMPORARY, MINUS_ONES, TEMPORARY)];
    let predicate = Range { size: 1, ..TEMPORARY };
    vec![copy(X, OUT), copy(X, TEMPORARY), Step::While { condition: vec![], predicate, body }]
}

/// Answers each receive with what the function gives.
pub struct Answer<F>(pub F);

impl<F: Fn() -> Result<Vec<u32>> + Send + Sync> HostCallbacks for Answer<F> {
    fn send(&self, _: i64, _: &[u8]) -> Result<()> {
        Err(Error::new(Code::Unknown, "nothing should be sent"))
    }

    fn receive(&self, _: i64, data: &mut [u8]) -> Result<()> {
        self.0().map(|values| data.copy_from_slice(&bytes_of(&values)))
    }
}

pub fn with_callbacks(callbacks: impl HostCallbacks + 'static) -> ExecuteOptions {
    ExecuteOptions { callbacks: Some(Arc::new(callbacks)), ..Default::default() }
}

/// A buffer that stays pending until its content, or an error, is sent.
pub fn promise(client: &Client) -> (Sender<Result<Vec<u32>>>, Buffer) {
    let (sender, receiver) = channel();
    let receiver: Mutex<Receiver<_>> = Mutex::new(receiver);
    let answer = Answer(move || {
        receiver.lock().recv().unwrap_or_else(|_| Err(Error::new(Code::Cancelled, "dropped")))
    });
    let executable = load(client, 0, vec![Step::Receive { channel: 1, data: OUT }]);
    (sender, executable.execute(&[], with_callbacks(answer)).unwrap().results.remove(0))
}
