//! What is known of one model from its earlier loads.

use crate::run::LoadSample;

#[derive(Default, Clone)]
pub(super) struct History {
    pub loads: u32,
    pub failures_in_a_row: u32,
    pub last_good_load: Option<LoadSample>,
}

impl History {
    pub fn add(&mut self, load: &LoadSample) {
        self.loads = load.load + 1;
        if load.error.is_some() {
            self.failures_in_a_row += 1;
        } else {
            self.failures_in_a_row = 0;
            self.last_good_load = Some(load.clone());
        }
    }
}
