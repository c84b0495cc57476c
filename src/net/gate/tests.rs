use itertools::Itertools;

use super::*;

const ANN: Party = Party::Local(Uid::from_raw(2001));
const BEN: Party = Party::Local(Uid::from_raw(2002));
const LOGIN: Party = Party::Strangers(IpAddr::V4(std::net::Ipv4Addr::new(192, 0, 2, 1)));

fn gate() -> Arc<Gate> {
    Gate::new(Limits { each: [4, 100, 100], all: [6, 150, 150], requests_per_second: 20 })
}

fn open(gate: &Arc<Gate>, party: &Party, count: usize) -> Vec<Ticket> {
    (0..count).map(|_| gate.admit(party.clone())).collect()
}

fn dismissed(tickets: &[Ticket]) -> Vec<usize> {
    tickets.iter().positions(|ticket| ticket.dismissal.get().is_some()).collect()
}

#[test]
fn the_longest_silence_gives_way_and_dribbling_does_not_shorten_it() {
    let gate = gate();
    let (ben, mut ann) = (open(&gate, &BEN, 1), open(&gate, &ANN, 4));
    ann[0].serve(Instant::now()).unwrap();
    ann[1].wait(1, 0);
    ann.extend(open(&gate, &ANN, 2));
    assert_eq!((dismissed(&ann), dismissed(&ben)), (vec![1, 2], vec![]));
}

#[test]
fn a_newcomer_is_refused_only_when_all_of_its_party_are_served() {
    let gate = gate();
    let ann = open(&gate, &ANN, 4);
    ann.iter().for_each(|ticket| ticket.serve(Instant::now()).unwrap());
    assert_eq!(gate.admit(ANN).serve(Instant::now()), Err(Excess::Connections));
    assert_eq!(gate.admit(BEN).serve(Instant::now()), Ok(()));
}

#[test]
fn a_full_house_costs_the_largest_party() {
    let gate = gate();
    let (ben, own) = (open(&gate, &BEN, 1), open(&gate, &Party::Own, 5));
    assert_eq!(dismissed(&own), [0; 0]);
    let ann = open(&gate, &ANN, 2);
    assert_eq!([&ben, &own, &ann].map(|it| dismissed(it)), [vec![], vec![0, 1], vec![]]);
}

#[test]
fn memory_is_freed_by_those_who_hold_it() {
    let gate = gate();
    let (ann, ben) = (open(&gate, &ANN, 3), open(&gate, &BEN, 1));
    ann[1].keep(60);
    ann[1].wait(0, 0);
    ann[2].wait(60, 0);
    assert_eq!(dismissed(&ann), [1]);
    ann[2].wait(100, 0);
    ben[0].wait(60, 0);
    assert_eq!((dismissed(&ann), dismissed(&ben)), (vec![1, 2], vec![]));
    assert_eq!(ann[2].serve(Instant::now()), Err(Excess::Requests));
}

#[test]
fn a_reply_of_any_size_goes_out_but_not_beside_an_unread_one() {
    let ann = open(&gate(), &ANN, 2);
    ann[0].wait(0, 5000);
    assert_eq!(dismissed(&ann), [0; 0]);
    ann[1].wait(0, 5000);
    assert_eq!(dismissed(&ann), [0]);
}

#[test]
fn the_rate_is_by_user_and_second_whatever_the_connections() {
    let gate = gate();
    drop(gate.admit(ANN));
    let now = Instant::now() + Duration::from_secs(1);
    let served = |party: Party, now| {
        (0..30).filter(|_| gate.admit(party.clone()).serve(now).is_ok()).count()
    };
    assert_eq!([ANN, ANN, Party::Own].map(|party| served(party, now)), [20, 0, 30]);
    assert_eq!(gate.admit(BEN).serve(now), Ok(()));
    assert_eq!(served(ANN, now + Duration::from_secs(1)), 20);
}

#[test]
fn a_vouched_connection_no_longer_counts_among_strangers() {
    let (gate, now) = (gate(), Instant::now());
    let vouched = open(&gate, &LOGIN, 1);
    vouched[0].belongs_to(&"ann".into());
    let flood = open(&gate, &LOGIN, 100);
    assert_eq!((dismissed(&vouched).len(), dismissed(&flood).len()), (0, 96));
    let served = |ticket: &Ticket| (0..18).filter(|_| ticket.serve(now).is_ok()).count();
    assert_eq!([&vouched[0], &flood[98], &flood[99]].map(served), [18, 16, 16]);
    drop((vouched, flood));
    let hall = gate.hall();
    assert_eq!((hall.total, hall.seats.len(), hall.accounts.len()), ([0; 3], 0, 1));
}

#[tokio::test]
async fn one_users_queries_leave_turns_for_another() {
    let gate = gate();
    let (ann, ben) = (gate.admit(ANN), gate.admit(BEN));
    let mut held = Vec::new();
    for _ in 0..TURNS {
        held.push(ann.turn().await);
    }
    tokio::select! {
        biased;
        _ = ann.turn() => panic!("ann has a turn too many"),
        turn = ben.turn() => assert!(turn.is_some()),
    }
}
