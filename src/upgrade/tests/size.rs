//! A status that etcd turns down would strand a stopped job.

use super::*;

const ETCD_LIMIT: usize = 1536 << 10;

fn with_argument(number: i32, text: &str, count: usize) -> Value {
    json!({"jar": jar(number)["jar"], "args": [text.repeat(count)]})
}

fn waivers(number: i32, text: &str, count: usize) -> Value {
    let waiver = |n| json!({"operator": format!("{number}-{n:03}"), "reason": text.repeat(1000)});
    (0..count).map(waiver).collect()
}

fn is_allowed(spec: Value) -> bool {
    question(&Story::new(spec).resource) != Question::Nothing
}

fn most(bound: usize, is_allowed: impl Fn(usize) -> bool) -> usize {
    Vec::from_iter(1..=bound).partition_point(|count| is_allowed(*count))
}

#[test]
fn a_spec_that_is_too_large_is_refused_before_any_look_at_the_job() {
    let long = with_argument(2, "x", 280_000);
    for changes in
        [json!({"to": long}), json!({"from": long}), json!({"dropState": waivers(2, "x", 256)})]
    {
        let mut story = Story::new(changes);
        assert_eq!(question(&story.resource), Question::Nothing);
        assert_eq!((story.sees(Observation::Nothing), story.phase()), (None, Phase::Refused));
        assert!(story.finding(Code::SpecTooLarge).is_error());
        assert!(report::size(story.status()) < 4096);
    }
}

/// As the API server stores it, after `kubectl apply`.
fn stored_size(resource: &Resource) -> usize {
    // Go escapes these.
    let encode = |value: Value| {
        value.to_string().replace('<', r"\u003c").replace('>', r"\u003e").replace('&', r"\u0026")
    };
    let spec = json!(resource.spec.as_ref().unwrap());
    let applied = encode(json!({"spec": spec}));
    encode(json!({"metadata": {"annotations": [applied]}, "spec": spec, "status": resource.status}))
        .len()
}

/// Of releases as large as is allowed and full of findings, until one fails, and its rollback too.
fn largest_resource(text: &str) -> usize {
    let length = 100 * most(3000, |it| is_allowed(json!({"to": with_argument(2, text, 100 * it)})));
    let spec = |number, count| json!({"to": with_argument(number, text, length), "dropState": waivers(number, text, count)});
    let count = most(256, |count| is_allowed(spec(2, count)));
    let (mut story, mut largest) = (Story::new(json!({})), 0);
    for number in 2..6 {
        story.edit(spec(number, count));
        story.begins(Some(story.healthy()));
        while let Some(attempt) = &story.status().attempt {
            let warning = |n| Finding::warning("X", format!("{n}{}", "w".repeat(2000)));
            let seen = match attempt.step {
                Step::Gate if number == 5 => {
                    let findings = (0..100).map(warning).collect();
                    Observation::Assessed(Assessment { findings, ..story.passed() })
                }
                Step::Confirm(_) if number == 5 => story.job(JobState::Failed, false),
                _ => story.all_is_well(),
            };
            story.waits(1);
            story.acts_on(seen);
            if number == 5 && story.status().attempt.iter().any(|it| name(&it.step) == "CleanUp") {
                largest = stored_size(&story.resource);
            }
        }
    }
    assert!(story.phase() == Phase::Failed && largest > ETCD_LIMIT / 2, "{largest}");
    largest
}

#[test]
fn the_largest_resource_that_is_allowed_fits_in_etcd() {
    // Each of these grows in another place.
    let texts = ["\"", "'", "<"];
    let sizes = texts.map(|text| (text, largest_resource(text)));
    // The rest of the metadata needs room too.
    assert!(sizes.iter().all(|(_, size)| size + (32 << 10) < ETCD_LIMIT), "{sizes:?}");
}
