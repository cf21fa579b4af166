from servers import PATIENCE

import harken


def test_owners_who_opt_in_find_each_others_work_and_are_told(broker, client, subject):
    client.subscribe("big", f"from {subject} where n > 10")
    client.opt_in()
    assert client.collaboration().opted_in
    notices = client.link_notices()
    assert notices.topic == client.collaboration().topic
    with harken.connect(broker.url, owner=f"guest_of_{subject}") as guest:
        guest.opt_in()
        guest.subscribe("huge", f"from {subject} where n > 100")
        (found,) = client.similar("big")
        assert (found.owner, found.name, found.relation) == (guest.owner, "huge", "narrower")
        notice = notices.next(PATIENCE).into(harken.LinkNotice)
        assert (notice.yours, notice.theirs.name) == ("big", "huge")
        guest.opt_out()
    assert client.similar("big").take() == []


def test_similar_subscriptions_come_in_pages(client, subject):
    client.apply("".join(f"subscription s{n} = from {subject} where n > {n};" for n in range(120)))
    assert sorted(it.name for it in client.similar("s0")) == sorted(f"s{n}" for n in range(1, 120))
