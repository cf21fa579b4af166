//! The most pairs that any policy can keep with room for so many events, if it knows the future.
//!
//! It is a min-cost flow. A unit of flow is a place in the store, followed through time. After each
//! arrival it either stays empty, or takes that event and holds it until one of its partners has
//! come, at a cost of minus the partners so far. Holding it any longer gains nothing.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::case::Pair;

struct Arc {
    to: usize,
    room: usize,
    cost: i64,
}

/// Arc `n ^ 1` is the reverse of arc `n`. Every even arc leads to a higher node.
struct Network {
    arcs: Vec<Arc>,
    leaving: Vec<Vec<usize>>,
}

impl Network {
    fn connect(&mut self, from: usize, to: usize, room: usize, cost: i64) -> usize {
        for (from, to, room, cost) in [(from, to, room, cost), (to, from, 0, -cost)] {
            self.leaving[from].push(self.arcs.len());
            self.arcs.push(Arc { to, room, cost });
        }
        self.arcs.len() - 2
    }

    /// Sends units from the first node to the last, each by the cheapest path that is left.
    fn send(&mut self, units: usize) {
        let nodes = self.leaving.len();
        let mut potentials = vec![0; nodes];
        for node in 0..nodes {
            for arc in self.leaving[node]
                .iter()
                .map(|it| &self.arcs[*it])
                .filter(|it| it.room > 0)
            {
                potentials[arc.to] = i64::min(potentials[arc.to], potentials[node] + arc.cost);
            }
        }
        for _ in 0..units {
            let (distances, entering) = self.cheapest(&potentials);
            let farthest = distances[nodes - 1];
            potentials
                .iter_mut()
                .zip(distances)
                .for_each(|(it, distance)| *it += distance.min(farthest));
            let mut node = nodes - 1;
            while node > 0 {
                self.arcs[entering[node]].room -= 1;
                self.arcs[entering[node] ^ 1].room += 1;
                node = self.arcs[entering[node] ^ 1].to;
            }
        }
    }

    /// Dijkstra's search, with costs that `potentials` keep from being negative.
    fn cheapest(&self, potentials: &[i64]) -> (Vec<i64>, Vec<usize>) {
        let mut distances = vec![i64::MAX; potentials.len()];
        let mut entering = vec![0; potentials.len()];
        let mut ahead = BinaryHeap::from([Reverse((0, 0))]);
        distances[0] = 0;
        while let Some(Reverse((distance, node))) = ahead.pop() {
            if distance > distances[node] {
                continue;
            }
            for &number in &self.leaving[node] {
                let arc = &self.arcs[number];
                let further = distance + arc.cost + potentials[node] - potentials[arc.to];
                if arc.room > 0 && further < distances[arc.to] {
                    (distances[arc.to], entering[arc.to]) = (further, number);
                    ahead.push(Reverse((further, arc.to)));
                }
            }
        }
        (distances, entering)
    }
}

/// Those of `pairs`, which are in the order of their later events, that the best policy keeps.
pub(super) fn kept(events: usize, pairs: &[Pair], room: usize) -> Vec<Pair> {
    let (after, holding) = (|event: usize| 2 * event, |event: usize| 2 * event + 1);
    let mut network = Network {
        arcs: Vec::new(),
        leaving: vec![Vec::new(); after(events) + 1],
    };
    for event in 0..events {
        network.connect(after(event), after(event + 1), room, 0);
        network.connect(after(event), holding(event), 1, 0);
    }
    let mut partners = vec![0; events];
    let release = |&(earlier, later): &Pair| {
        partners[earlier] += 1;
        network.connect(holding(earlier), after(later), 1, -partners[earlier])
    };
    let releases: Vec<_> = pairs.iter().map(release).collect();
    network.send(room);
    let mut held_until = vec![0; events];
    for (&(earlier, later), arc) in pairs.iter().zip(releases) {
        if network.arcs[arc].room == 0 {
            held_until[earlier] = later;
        }
    }
    pairs
        .iter()
        .copied()
        .filter(|&(earlier, later)| later <= held_until[earlier])
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tries every choice of what to store after every arrival. A set of events is a mask.
    fn brute_force(events: usize, pairs: &[Pair], room: usize) -> usize {
        let mut best = std::collections::BTreeMap::from([(0_u32, 0)]);
        for event in 0..events {
            for (stored, so_far) in std::mem::take(&mut best) {
                let found = pairs
                    .iter()
                    .filter(|it| it.1 == event && stored >> it.0 & 1 == 1)
                    .count();
                let at_hand = stored | 1 << event;
                for next in (0..=at_hand)
                    .filter(|it| it & !at_hand == 0 && it.count_ones() as usize <= room)
                {
                    let entry = best.entry(next).or_default();
                    *entry = usize::max(*entry, so_far + found);
                }
            }
        }
        best.into_values().max().unwrap()
    }

    #[test]
    fn the_flow_keeps_as_many_pairs_as_the_best_of_all_policies() {
        let mut short_of_room = 0;
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let events: Vec<_> = (0..rng.usize(1..=10))
                .map(|_| (rng.bool(), rng.u8(..2)))
                .collect();
            let (within, room) = (rng.usize(2..9), rng.usize(0..4));
            let all = (0..events.len())
                .flat_map(|later| (later.saturating_sub(within)..later).map(move |it| (it, later)));
            let pairs: Vec<_> = all
                .filter(|&(a, b)| events[a].0 != events[b].0 && events[a].1 == events[b].1)
                .collect();
            let kept = kept(events.len(), &pairs, room).len();
            assert_eq!(kept, brute_force(events.len(), &pairs, room), "seed {seed}");
            short_of_room += usize::from(0 < kept && kept < pairs.len());
        }
        assert!(short_of_room > 50, "{short_of_room}");
    }
}
