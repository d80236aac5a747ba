//! Plain data shared by every part: zones, types, pools, pods and nodes. No I/O.

mod brakes;
mod capacity;
mod catalogue;
mod cluster_state;
pub mod duration;
mod evidence;
mod ids;
pub mod labels;
mod market;
mod node;
mod node_class;
mod performance;
mod pod;
mod pool;
mod resources;
mod selector;
mod storage;
mod taint;
mod weights;

pub use brakes::*;
pub use catalogue::*;
pub use cluster_state::*;
pub use evidence::*;
pub use ids::*;
pub use labels::Labels;
pub use market::*;
pub use node::*;
pub use node_class::*;
pub use performance::*;
pub use pod::*;
pub use pool::*;
pub use resources::*;
pub use selector::*;
pub use storage::*;
pub use taint::*;
pub use weights::*;

/// Declares a fieldless enum with one spelling for JSON, metric labels and messages.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $text)] $variant,)+
        }

        impl $name {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                Self::ALL.iter().copied().find(|known| known.as_str() == text).ok_or_else(|| {
                    format!("`{text}` is not one of: {}", [$($text),+].join(", "))
                })
            }
        }
    };
}
pub(crate) use named_enum;
