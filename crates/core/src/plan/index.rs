//! A type for each kind of index, so that one cannot be used in another's list. A `TiVec<I, _>` takes only `I`.

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub usize);

        impl From<usize> for $name {
            fn from(position: usize) -> Self { Self(position) }
        }

        impl From<$name> for usize {
            fn from(index: $name) -> Self { index.0 }
        }
    )*};
}

index_types! {
    PoolIndex,
    /// Among the region's instance types.
    TypeIndex,
    NodeIndex,
    SubnetIndex,
    DaemonSetIndex,
    /// One architecture within one group of pools.
    ArchGroupIndex,
    /// Among one such group's zones.
    GroupZoneIndex,
    PodGroupIndex,
    ConstraintsIndex,
    QueueIndex,
    BatchIndex,
    /// Among one batch's items.
    ItemIndex,
    TargetIndex,
    CounterIndex,
    /// A topology key other than the host name. Such a key is *wide*: its domains span nodes.
    KeyIndex,
    FilterIndex,
    LabelSetIndex,
}
