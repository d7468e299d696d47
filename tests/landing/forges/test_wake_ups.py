def test_a_comment_wakes_the_lane_that_follows_pull_requests(make_team, wake_ups):
    team = make_team()
    team.submit()
    wake_ups.clear()
    team.shop.post(team.plan(), "annotations", {"text": "Please rename it."}, status=201)
    assert ("pulls", "tendril") in wake_ups
