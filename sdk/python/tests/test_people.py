import harken

TITLES = ["Crude tankers queue", "Frost harms coffee", "Coffee stocks fall", "A bank cuts its rate"]


def titles(inbox):
    return [item.data["title"] for item in inbox.items]


def test_an_inbox_starts_from_the_profile_and_learns(client, subject):
    client.subscribe("wire", f"from {subject}")
    client.set_profile(keywords="crude oil", expertise=["wheat"])
    assert client.set_profile(expertise=[]) == client.profile()
    assert (client.profile().keywords, client.profile().expertise) == (["crude oil"], [])
    client.publish_many(subject, [{"title": title} for title in TITLES])
    stored = client.results("wire").take()

    assert titles(client.inbox(newest=True, topics="wire")) == TITLES[::-1]
    crude, bank, stocks, _ = (inbox := client.inbox()).items
    assert (crude.id, crude.why[0].because) == (stored[0].id, "keyword")
    frame = harken.to_frame(inbox.items)
    assert (frame["data.title"][0], frame["id"][0]) == (TITLES[0], str(crude.id))

    assert client.open_item(stocks, above=[crude, bank.key]).data == stocks.data
    client.dismiss_item(crude)
    assert titles(client.inbox(1)) == ["Frost harms coffee"]
    assert sum(item.seen for item in client.inbox(all=True).items) == 2
    client.reset_inbox()
    assert (client.inbox().lessons, client.inbox().candidates) == (0, 4)


def test_what_worked_in_a_shared_project_is_recommended(broker, client, subject):
    client.subscribe("late", f"from {subject} where delay > $least", {"least": 60})
    client.subscribe("other", f"from {subject}")
    client.add_project("winter", about="delays in storms", keywords=["weather"], attach="other")
    edited = client.edit_project("winter", attach=["late"], detach=["other"], shared=True)
    assert (edited.state, edited.detail.subscriptions) == ("open", ["late"])
    closed = client.close_project("winter", success=True, note="under an hour is noise")
    assert closed == client.project("winter") and closed.closed_at is not None
    assert closed.detail.definitions[0].parameters == {"least": 60}

    with harken.connect(broker.url, owner=f"guest_of_{subject}") as guest:
        guest.add_project("summer", about="delays in thunderstorms", keywords=["weather"])
        advice = guest.recommend("summer")
        assert [it.worked_in for it in advice.offers] == [[f"{client.owner}.winter"]]
        assert advice.projects[0].note == "under an hour is noise"
        assert guest.apply(advice.file).added == 1
    assert [it.state for it in client.projects()] == ["succeeded"]
    client.remove_project("winter")
    assert client.projects() == []
