//! Faults injected into calls on either seam.

use std::time::Duration;

use jiff::Timestamp;
use rand::RngExt;
use spotlevel_core::Random;

/// Strikes every matching call until it is cleared, unless it is narrowed.
#[derive(Clone, Debug)]
pub struct Fault<Operation, Effect> {
    operation: Option<Operation>,
    effect: Effect,
    strikes_left: u32,
    span: Option<Duration>,
    chance: f64,
}

impl<Operation, Effect> Fault<Operation, Effect> {
    pub fn on(operation: Operation, effect: Effect) -> Self {
        Self { operation: Some(operation), ..Self::on_every_call(effect) }
    }

    pub fn on_every_call(effect: Effect) -> Self {
        Self { operation: None, effect, strikes_left: u32::MAX, span: None, chance: 1.0 }
    }

    pub fn times(self, strikes: u32) -> Self {
        Self { strikes_left: strikes, ..self }
    }

    pub fn lasting(self, span: Duration) -> Self {
        Self { span: Some(span), ..self }
    }

    pub fn with_chance(self, chance: f64) -> Self {
        Self { chance, ..self }
    }
}

/// Each fault with the time at which it was injected.
pub struct Faults<Operation, Effect>(Vec<(Timestamp, Fault<Operation, Effect>)>);

impl<Operation, Effect> Default for Faults<Operation, Effect> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<Operation: Copy + PartialEq, Effect: Clone> Faults<Operation, Effect> {
    pub fn add(&mut self, fault: Fault<Operation, Effect>, now: Timestamp) {
        self.0.push((now, fault));
    }

    /// The effect of the oldest fault that strikes this call, among those whose effect `applies` to it.
    pub fn strike(
        &mut self,
        operation: Operation,
        applies: impl Fn(&Effect) -> bool,
        now: Timestamp,
        random: &mut Random,
    ) -> Option<Effect> {
        self.0.retain(|(since, it)| it.strikes_left > 0 && it.span.is_none_or(|span| now < *since + span));
        let (_, fault) = self.0.iter_mut().find(|(_, fault)| {
            fault.operation.is_none_or(|struck| struck == operation)
                && applies(&fault.effect)
                && random.random::<f64>() < fault.chance
        })?;
        fault.strikes_left -= 1;
        Some(fault.effect.clone())
    }
}
