//! A set of items with a low score, within a spend of 1.

/// A run must take this much off the score, which is a logarithm, to be worth the trouble.
const PRICE_OF_A_RUN: f64 = 0.001;
/// The whole spend must take this much off.
const PRICE_OF_THE_SPEND: f64 = 0.005;
/// Each greedy start ranks items by their gain over this power of their cost.
const THRIFT: [f64; 4] = [1.0, 0.5, 0.25, 0.0];
const MOST_PASSES: usize = 8;

struct Search<'a> {
    costs: &'a [f64],
    most_items: usize,
    score: &'a dyn Fn(&[usize]) -> f64,
}

/// The best of several greedy sets, each improved by exchanges. Gain over cost alone would never buy the one
/// large run that is often worth most.
pub(super) fn best_set(costs: &[f64], most_items: usize, score: &dyn Fn(&[usize]) -> f64) -> Vec<usize> {
    let search = Search { costs, most_items, score };
    let sets = THRIFT.map(|thrift| search.exchanged(search.filled(Vec::new(), thrift)));
    sets.into_iter().min_by(|a, b| search.value(a).total_cmp(&search.value(b))).unwrap_or_default()
}

impl Search<'_> {
    fn cost(&self, set: &[usize]) -> f64 {
        set.iter().map(|&item| self.costs[item]).sum()
    }

    fn value(&self, set: &[usize]) -> f64 {
        (self.score)(set) + PRICE_OF_A_RUN * set.len() as f64 + PRICE_OF_THE_SPEND * self.cost(set)
    }

    /// The affordable item that gains most for its cost, if any gains.
    fn best_addition(&self, set: &[usize], thrift: f64) -> Option<usize> {
        let (before, left) = (self.value(set), 1.0 - self.cost(set));
        let allowed = |item: &usize| self.costs[*item] <= left && !set.contains(item);
        let merit = |item: usize| {
            (item, (before - self.value(&[set, &[item]].concat())) / self.costs[item].powf(thrift))
        };
        let merits = (0..self.costs.len()).filter(allowed).map(merit).filter(|(_, merit)| *merit > 0.0);
        merits.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(item, _)| item)
    }

    fn filled(&self, mut set: Vec<usize>, thrift: f64) -> Vec<usize> {
        while set.len() < self.most_items
            && let Some(item) = self.best_addition(&set, thrift)
        {
            set.push(item);
        }
        set
    }

    /// Takes out each item in turn and spends what that frees afresh, until nothing improves.
    fn exchanged(&self, mut set: Vec<usize>) -> Vec<usize> {
        for _ in 0..MOST_PASSES {
            let before = self.value(&set);
            for item in set.clone() {
                for thrift in [0.0, 0.5] {
                    let trial =
                        self.filled(set.iter().copied().filter(|&other| other != item).collect(), thrift);
                    if self.value(&trial) < self.value(&set) {
                        set = trial;
                    }
                }
            }
            if self.value(&set) > before - 1e-6 {
                break;
            }
        }
        set
    }
}
