//! `verify` against the simulated sink: it must pass an honest one, and catch one that drops a record.

use super::model::Event;
use super::{SEEDS, STEPS, Whereabouts, World};
use crate::verify::Verification;

fn verify(world: &World, max_records: u32) -> Verification {
    let (location, metadata) = world.table.write_metadata(&world.storage);
    world.planner.verify(&world.storage, &location, &metadata, max_records, &|_| {}).unwrap()
}

/// Keys stay in one Kafka partition, and only the sink changes rows.
fn honest_worlds() -> impl Iterator<Item = (u64, usize, World)> {
    (0..4 * SEEDS).filter_map(|seed| {
        let (mut world, steps) = (World::new(seed), 5 + seed as usize % STEPS);
        world.keys_spread = false;
        (0..steps).for_each(|_| world.step());
        (!world.user_deleted).then_some((seed, steps, world))
    })
}

#[test]
fn an_honest_sink_passes_however_little_is_replayed() {
    let mut compared = 0;
    for (seed, step, world) in honest_worlds() {
        let _whereabouts = Whereabouts(seed, step);
        let (whole, rows) = (verify(&world, u32::MAX), world.state().0.rows().len() as u64);
        assert!(!whole.differs(), "{whole:#?}");
        assert_eq!((whole.matched, whole.unchecked), (rows, 0));
        for max_records in [0, 3, 10] {
            let part = verify(&world, max_records);
            assert!(!part.differs() && part.records <= max_records.into(), "{part:#?}");
            assert_eq!(part.matched + part.unchecked, rows);
        }
        compared += rows;
    }
    assert!(compared > 500, "only {compared} rows were compared");
}

#[test]
fn a_sink_that_drops_the_last_insert_is_caught_at_its_offset() {
    let mut caught = 0;
    for (seed, step, mut world) in honest_worlds() {
        let _whereabouts = Whereabouts(seed, step);
        let until = [0, 1].map(|at| world.topic.end(at));
        let mut events = world.topic.events(world.state().1, until);
        let Some((Event::Insert(_), partition, offset)) = events.pop() else { continue };
        world.table.commit(&world.storage, &events, Some(until));
        let found = verify(&world, u32::MAX);
        assert_eq!(found.missing, 1, "{found:#?}");
        let expected = format!("Offset {offset} of topic events, partition {partition} is not in the table");
        assert_eq!(found.examples[0].what, expected);
        assert!(!found.likely_causes.is_empty());
        caught += 1;
    }
    assert!(caught > 20, "only {caught} sinks dropped a row");
}
