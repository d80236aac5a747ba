//! Conditions on labels, as pools, pods and budgets state them.

use std::{collections::BTreeSet, fmt};

use itertools::Itertools;

use super::Labels;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    In(BTreeSet<String>),
    NotIn(BTreeSet<String>),
    Exists,
    DoesNotExist,
    Gt(i64),
    Lt(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
}

impl Requirement {
    pub fn one_of<V: ToString>(key: &str, values: impl IntoIterator<Item = V>) -> Self {
        let values = values.into_iter().map(|value| value.to_string()).collect();
        Self { key: key.to_owned(), operator: Operator::In(values) }
    }

    /// Reads Kubernetes' operators, and Karpenter's `Gte` and `Lte`.
    pub fn parse(key: &str, operator: &str, values: Vec<String>) -> Result<Self, String> {
        let number = || match values.as_slice() {
            [value] => {
                value.parse::<i64>().map_err(|_| format!("{operator} needs a whole number, not `{value}`"))
            }
            _ => Err(format!("{operator} needs exactly one value")),
        };
        let operator = match operator {
            "In" => Operator::In(values.into_iter().collect()),
            "NotIn" => Operator::NotIn(values.into_iter().collect()),
            "Exists" => Operator::Exists,
            "DoesNotExist" => Operator::DoesNotExist,
            "Gt" => Operator::Gt(number()?),
            "Lt" => Operator::Lt(number()?),
            "Gte" => Operator::Gt(number()?.saturating_sub(1)),
            "Lte" => Operator::Lt(number()?.saturating_add(1)),
            _ => {
                return Err(format!(
                    "`{operator}` is not an operator; use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte"
                ));
            }
        };
        Ok(Self { key: key.to_owned(), operator })
    }

    /// `None` is a label that is absent.
    pub fn allows(&self, value: Option<&str>) -> bool {
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.operator {
            Operator::In(values) => value.is_some_and(|value| values.contains(value)),
            Operator::NotIn(values) => value.is_none_or(|value| !values.contains(value)),
            Operator::Exists => value.is_some(),
            Operator::DoesNotExist => value.is_none(),
            Operator::Gt(bound) => number().is_some_and(|number| number > *bound),
            Operator::Lt(bound) => number().is_some_and(|number| number < *bound),
        }
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.allows(labels.get(&self.key).map(String::as_str))
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.operator {
            Operator::In(values) => write!(f, "{key} In [{}]", values.iter().join(", ")),
            Operator::NotIn(values) => write!(f, "{key} NotIn [{}]", values.iter().join(", ")),
            Operator::Exists => write!(f, "{key} Exists"),
            Operator::DoesNotExist => write!(f, "{key} DoesNotExist"),
            Operator::Gt(bound) => write!(f, "{key} Gt {bound}"),
            Operator::Lt(bound) => write!(f, "{key} Lt {bound}"),
        }
    }
}

/// Requirements that must all hold. An empty selector matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Selector(pub Vec<Requirement>);

impl Selector {
    pub fn exactly(labels: &Labels) -> Self {
        Self(labels.iter().map(|(key, value)| Requirement::one_of(key, [value])).collect())
    }

    /// What an absent label selector means in Kubernetes.
    pub fn nothing() -> Self {
        Self(vec![Requirement { key: String::new(), operator: Operator::In(BTreeSet::new()) }])
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }
}
