//! Stands in for libnvidia-ml, after NVIDIA's API reference. Card N is the folder $STAND_IN/N, so
//! its state outlives any process. It is built by rustc alone.
#![allow(non_snake_case)]

use std::ffi::c_char;
use std::fs;
use std::path::PathBuf;
use std::time::{SystemTime, UNIX_EPOCH};

const INVALID_ARGUMENT: u32 = 2;
const NOT_SUPPORTED: u32 = 3;
const NO_PERMISSION: u32 = 4;
const NOT_FOUND: u32 = 6;
const INSUFFICIENT_SIZE: u32 = 7;
const FUNCTION_NOT_FOUND: u32 = 13;
const GPU_IS_LOST: u32 = 15;
const ARGUMENT_VERSION_MISMATCH: u32 = 25;
const STOCK_MHZ: u32 = 1995;
const MEMORY_MHZ: [u32; 3] = [9501, 810, 405];
const POWER_RANGE_MW: [u32; 2] = [100_000, 350_000];

/// A handle, which is the card's index plus one.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Card(usize);

fn folder() -> PathBuf {
    std::env::var_os("STAND_IN").unwrap().into()
}

fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64
}

impl Card {
    fn text(self, file: &str) -> String {
        fs::read_to_string(folder().join(format!("{}/{file}", self.0 - 1))).unwrap_or_default()
    }

    fn number(self, file: &str) -> u32 {
        self.text(file).parse().unwrap_or(0)
    }

    /// Longer than the 128 entries that wrappers tend to make room for. A card of another kind has
    /// the file `steps_lacking`.
    fn core_mhz(self) -> Vec<u32> {
        (self.number("steps_lacking")..160).map(|step| 2595 - 15 * step).collect()
    }

    /// A lock is a range, within which the card runs as it would by itself. It stays under its
    /// highest locks.
    fn mhz(self) -> u32 {
        match self.number("lock") {
            0 => STOCK_MHZ,
            lock => STOCK_MHZ.max(self.number("lock_min")).min(lock).min(2400),
        }
    }

    /// A card draws 100 W, unless its file `follows_clock` has it work all the time, at a power that
    /// grows with the cube of its clock.
    fn watts(self) -> u32 {
        match self.number("follows_clock") {
            0 => 100,
            _ => (40.0 + 200.0 * (f64::from(self.mhz()) / 2000.0).powi(3)) as u32,
        }
    }

    fn put(self, file: &str, text: String) {
        let path = folder().join(format!("{}/{file}", self.0 - 1));
        fs::write(path.with_extension("set"), text).unwrap();
        fs::rename(path.with_extension("set"), path).unwrap();
    }

    /// A driver has the newer calls or the older ones, as its file `driver` says.
    fn give_if<T>(self, driver: &str, out: &mut T, value: T) -> u32 {
        if self.text("driver") == driver { self.give(out, value) } else { FUNCTION_NOT_FOUND }
    }

    /// The file `banked` has a time and the energy up to then.
    fn drawn_mj(self) -> u64 {
        let text = self.text("banked");
        let mut numbers = text.split(' ').map(|number| number.parse().unwrap_or(0));
        let (at_ms, mj): (u64, u64) = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        mj + now_ms().saturating_sub(at_ms) * u64::from(self.watts())
    }

    fn fault(self) -> u32 {
        match self.text("fault").as_str() {
            "lost" => GPU_IS_LOST,
            "orin" => NOT_SUPPORTED,
            _ => 0,
        }
    }

    fn give<T>(self, out: &mut T, value: T) -> u32 {
        let fault = self.fault();
        if fault == 0 {
            *out = value;
        }
        fault
    }

    fn set(self, file: &str, value: u32, is_valid: bool) -> u32 {
        match (self.fault(), self.text("fault").as_str()) {
            (0, "denied") => NO_PERMISSION,
            (0, "turing") if file == "mem_lock" => NOT_SUPPORTED,
            (0, _) if !is_valid => INVALID_ARGUMENT,
            (0, _) => {
                self.put("banked", format!("{} {}", now_ms(), self.drawn_mj()));
                self.put(file, value.to_string());
                // A job's speed follows this.
                self.put("mhz", self.mhz().to_string());
                0
            }
            (fault, _) => fault,
        }
    }

    fn list<T: Copy>(self, items: &[T], count: &mut u32, out: *mut T) -> u32 {
        match self.fault() {
            0 => fill(items, count, out),
            fault => fault,
        }
    }
}

fn fill<T: Copy>(items: &[T], count: &mut u32, out: *mut T) -> u32 {
    if (std::mem::replace(count, items.len() as u32) as usize) < items.len() {
        return INSUFFICIENT_SIZE;
    }
    unsafe { out.copy_from(items.as_ptr(), items.len()) };
    0
}

macro_rules! export {
    ($(fn $name:ident($($argument:ident: $type:ty),*) $body:block)*) => {
        $(#[unsafe(no_mangle)] extern "C" fn $name($($argument: $type),*) -> u32 $body)*
    };
}

export! {
    fn nvmlInit_v2() { fs::write(folder().join("loaded"), "").map_or(NOT_FOUND, |()| 0) }
    fn nvmlShutdown() { 0 }
    fn nvmlDeviceGetCount_v2(count: &mut u32) {
        *count = (0..).take_while(|index: &u32| folder().join(index.to_string()).exists()).count() as u32;
        0
    }
    fn nvmlDeviceGetHandleByIndex_v2(index: u32, card: &mut Card) {
        *card = Card(index as usize + 1);
        if card.fault() == GPU_IS_LOST { GPU_IS_LOST } else { 0 }
    }
    fn nvmlDeviceGetUUID(card: Card, out: *mut c_char, size: u32) {
        fill(format!("{}\0", card.text("uuid")).as_bytes(), &mut { size }, out.cast())
    }
    fn nvmlDeviceGetName(_card: Card, out: *mut c_char, size: u32) {
        fill(b"NVIDIA Stand-in 100\0", &mut { size }, out.cast())
    }
    fn nvmlDeviceGetSupportedMemoryClocks(card: Card, count: &mut u32, out: *mut u32) {
        if card.text("fault") == "no-clocks" { NOT_SUPPORTED } else { card.list(&MEMORY_MHZ, count, out) }
    }
    fn nvmlDeviceGetSupportedGraphicsClocks(card: Card, memory: u32, count: &mut u32, out: *mut u32) {
        if memory == MEMORY_MHZ[0] { card.list(&card.core_mhz(), count, out) } else { NOT_FOUND }
    }
    fn nvmlDeviceGetClockInfo(card: Card, _kind: u32, mhz: &mut u32) { card.give(mhz, card.mhz()) }
    // This is an A100's, whose readings do not lag.
    fn nvmlDeviceGetCudaComputeCapability(card: Card, major: &mut u32, minor: &mut u32) {
        card.give(major, 8) | card.give(minor, 0)
    }
    fn nvmlDeviceSetGpuLockedClocks(card: Card, min: u32, max: u32) {
        let is_valid = min <= max && [min, max].iter().all(|mhz| card.core_mhz().contains(mhz));
        card.set("lock_min", min, is_valid) | card.set("lock", max, is_valid)
    }
    fn nvmlDeviceResetGpuLockedClocks(card: Card) { card.set("lock", 0, true) }
    fn nvmlDeviceSetMemoryLockedClocks(card: Card, min: u32, max: u32) {
        card.set("mem_lock", max, min == max && MEMORY_MHZ.contains(&max))
    }
    fn nvmlDeviceResetMemoryLockedClocks(card: Card) { card.set("mem_lock", 0, true) }
    fn nvmlDeviceGetPersistenceMode(card: Card, mode: &mut u32) {
        card.give(mode, card.number("persistence"))
    }
    fn nvmlDeviceSetPersistenceMode(card: Card, mode: u32) { card.set("persistence", mode, mode < 2) }
    fn nvmlDeviceGetPowerManagementLimit(card: Card, mw: &mut u32) {
        card.give(mw, card.number("limit_mw"))
    }
    fn nvmlDeviceGetPowerManagementLimitConstraints(card: Card, min: &mut u32, max: &mut u32) {
        card.give(min, POWER_RANGE_MW[0]) | card.give(max, POWER_RANGE_MW[1])
    }
    fn nvmlDeviceSetPowerManagementLimit(card: Card, mw: u32) {
        card.set("limit_mw", mw, (POWER_RANGE_MW[0]..=POWER_RANGE_MW[1]).contains(&mw))
    }
    // The two differ a little, so that a test can tell which was used.
    fn nvmlDeviceGetPowerUsage(card: Card, mw: &mut u32) { card.give(mw, 1000 * card.watts()) }
    fn nvmlDeviceGetTotalEnergyConsumption(card: Card, mj: &mut u64) {
        match card.text("fault").as_str() {
            "no-counter" => NOT_SUPPORTED,
            "wild-counter" => card.give(mj, card.drawn_mj() * 2),
            _ => card.give(mj, card.drawn_mj() * 11 / 10),
        }
    }
    fn nvmlDeviceGetTemperature(card: Card, _sensor: u32, celsius: &mut u32) { card.give_if("old", celsius, 55) }
    fn nvmlDeviceGetTemperatureV(card: Card, query: &mut [u32; 3]) {
        if query[0] == 0x100000c { card.give_if("", &mut query[2], 55) } else { ARGUMENT_VERSION_MISMATCH }
    }
    fn nvmlDeviceGetUtilizationRates(card: Card, rates: &mut [u32; 2]) {
        let is_busy = card.number("lock") + card.number("follows_clock") > 0;
        card.give(rates, [if is_busy { 90 } else { 0 }, 0])
    }
    fn nvmlDeviceGetCurrentClocksThrottleReasons(card: Card, reasons: &mut u64) {
        card.give_if("old", reasons, card.number("reasons").into())
    }
    fn nvmlDeviceGetCurrentClocksEventReasons(card: Card, reasons: &mut u64) {
        card.give_if("", reasons, card.number("reasons").into())
    }
}
