//! Why a figure of the self-test could not be measured.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    TooShort,
    Unfinished,
    OffPin,
    OtherWork,
    NoPower,
    FlatPower,
    UnevenPower,
    FlatReadings,
    NoSwitch,
    NoSteps,
    SlowSteps,
    UnevenSteps,
    NoCounter,
}

impl Missing {
    pub fn cause(self) -> &'static str {
        match self {
            Self::TooShort => "the load did not keep the GPU at work for long enough",
            Self::Unfinished => "the test ended too soon",
            Self::OffPin => "heat or a limit kept the GPU off its pin",
            Self::OtherWork => "other work kept the GPU busy",
            Self::NoPower => "the board gave no power readings",
            Self::FlatPower => "the power hardly changed with the clock",
            Self::UnevenPower => "the load's power was too uneven",
            Self::FlatReadings => "the readings changed too seldom",
            Self::NoSwitch => "the driver showed no switch",
            Self::NoSteps => "the load reported no steps",
            Self::SlowSteps => "too few of the load's steps fell within a stay at one clock",
            Self::UnevenSteps => "the load's steps were too uneven",
            Self::NoCounter => "the board counts no over-current events",
        }
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::TooShort => "test again with a load that does",
            Self::Unfinished => "test again",
            Self::OffPin => "let it cool, or lift the limit, and test again",
            Self::OtherWork => "stop that, and test again",
            Self::NoPower => "see what `rails` says above, and dmesg",
            Self::FlatPower => "try a heavier and steadier load",
            Self::UnevenPower => "try a load with even batches and no pauses",
            Self::FlatReadings => "try a heavier load",
            Self::NoSwitch => "see what `self-test` says above",
            Self::NoSteps => {
                "PyTorch jobs report them, and any other can with --progress 'step (\\d+)'"
            }
            Self::SlowSteps => "try a load whose steps take under a second",
            Self::UnevenSteps => "try a load with even batches, or a longer --window",
            Self::NoCounter => "nothing to do: not every board has the counters",
        }
    }
}

impl serde::Serialize for Missing {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.cause())
    }
}
