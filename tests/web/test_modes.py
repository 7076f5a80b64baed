"""Each mode, on the real model."""

import re

from playwright.sync_api import expect

from tests.support.browser import BRIEF, create, create_story, stored, stored_texts
from tests.support.library import LIBRARY

OPENING = "The lighthouse keeper opened the door and"


def test_story_from_a_blank_page(tab, server):
    settings = {"id": "brief", "ops": [{"op": "set", "field": "sampling", "value": BRIEF}]}
    server.post(f"{LIBRARY}/settings/main/edits", settings)
    tab.visit().page.get_by_role("button", name="Story One text").click()
    expect(tab.manuscript).to_be_focused()
    tab.page.keyboard.type(OPENING)
    tab.await_reply(lambda: tab.page.keyboard.press("Control+Enter"))
    typed, first = stored_texts(server, tab.open_id)
    assert typed == OPENING
    assert first
    expect(tab.field("Title")).to_have_value("The lighthouse keeper opened the door…")
    expect(tab.manuscript).to_have_value(OPENING + first)

    tab.write("Retry")
    second = stored_texts(server, tab.open_id)[1]
    expect(tab.page.get_by_role("group", name="Version 2 of 2")).to_be_visible()
    tab.press("Previous version")
    expect(tab.manuscript).to_have_value(OPENING + first)
    tab.press("Undo")
    expect(tab.manuscript).to_have_value(OPENING + second)


def test_story_edits_keep_what_follows_and_can_be_undone(tab, server):
    story = create_story(server, ["One ", "two ", "three."])
    tab.open_story(story).manuscript.evaluate("input => input.setSelectionRange(2, 6)")
    tab.page.keyboard.type("ly wh")
    tab.await_saved()
    assert stored_texts(server, story) == ["Only wh", "o ", "three."]
    tab.page.keyboard.press("Control+z")
    expect(tab.manuscript).to_have_value("One two three.")
    tab.page.keyboard.press("Control+Shift+z")
    expect(tab.manuscript).to_have_value("Only who three.")
    expect(tab.page.get_by_text("3 words")).to_be_visible()

    tab.page.keyboard.press("Control+a")
    tab.page.keyboard.press("Delete")
    tab.await_saved()
    tab.page.reload()
    tab.show_panel("Branches")
    tab.panel.get_by_role("button", name="three.").click()
    expect(tab.manuscript).to_have_value("three.")


def test_story_takes_typing_while_the_model_writes_and_stops(tab, server):
    story = create_story(server, [OPENING], sampling=BRIEF | {"max_length": 240})
    tab.open_story(story).press("Write")
    expect(tab.manuscript).to_have_value(re.compile(f"{OPENING}.+", re.DOTALL))
    tab.manuscript.press("Control+Home")
    tab.page.keyboard.type("Dusk. ")
    tab.await_reply(lambda: tab.page.keyboard.press("Escape"))
    tab.await_saved()
    edited, reply = stored_texts(server, story)
    assert edited == f"Dusk. {OPENING}"
    expect(tab.manuscript).to_have_value(edited + reply)
    assert (
        server.post(f"{LIBRARY}/stories/{story}/context").json()["last"]["completion_tokens"] < 240
    )


def test_adventure(tab, server):
    story = create_story(server, ["You stand at a gate."], mode="adventure")
    tab.open_story(story).send("knock twice")
    tab.page.get_by_role("radio", name="Say").check()
    tab.send("Anyone home?")
    expect(tab.messages).to_have_count(5)
    assert stored_texts(server, story)[1::2] == ["knock twice", 'You say, "Anyone home?"']

    before = stored_texts(server, story)[-1]
    tab.write("Continue the last reply")
    assert stored_texts(server, story)[-1].startswith(before)
    expect(tab.messages).to_have_count(5)


def test_chat_with_several_speakers(tab, server):
    ada = create(server, "characters", name="Ada", greetings=["Hello, {{user}}.", "You again."])
    bram = create(server, "characters", name="Bram")
    me = create(server, "personas", name="Wren")
    story = create(
        server, "stories", mode="chat", characters=[ada, bram], persona=me, sampling=BRIEF
    )
    tab.open_story(story)
    expect(tab.bodies).to_have_text(["Hello, Wren."])
    tab.press("Next version")
    expect(tab.bodies).to_have_text(["You again."])

    tab.field("Who replies").select_option(label="Bram")
    tab.composer.fill("Who has the key?")
    tab.await_reply(lambda: tab.composer.press("Enter"))
    expect(tab.messages.locator(".name")).to_have_text(["Ada", "Wren", "Bram"])
    reply = stored_texts(server, story)[2]

    tab.press("Edit", tab.messages.nth(1))
    tab.field("Message text").fill("Who has the map?")
    tab.press("Save")
    tab.pick("More for this message", "Delete", tab.messages.first)
    tab.await_saved()
    assert stored_texts(server, story) == ["Who has the map?", reply]
    tab.press("Undo", tab.toasts)
    expect(tab.bodies.first).to_have_text("You again.")


def test_the_model_takes_my_turn_and_a_new_persona_names_me(tab, server):
    ada = create(server, "characters", name="Ada", greetings=["Hello, {{user}}."])
    story = create(server, "stories", mode="chat", characters=[ada], sampling=BRIEF)
    tab.open_story(story)
    expect(tab.bodies).to_have_text(["Hello, User."])
    tab.await_reply(lambda: tab.pick("Other ways to send", "Let the model take my turn"))
    expect(tab.messages.locator(".name")).to_have_text(["Ada", "You"])
    tab.show_panel("Notes")
    tab.press("A new persona")
    tab.field("Name").fill("Isolde")
    tab.page.go_back()
    expect(tab.messages.locator(".name")).to_have_text(["Ada", "Isolde"])
    expect(tab.bodies.first).to_have_text("Hello, Isolde.")


def test_instruct_with_alternatives_side_by_side(tab, server):
    story = create_story(server, mode="instruct", sampling=BRIEF | {"temperature": 2})
    tab.open_story(story).composer.fill("Name a colour.")
    tab.write("Three alternatives")
    expect(tab.page.locator(".alternative")).to_have_count(3)
    tab.press("Keep 2")
    expect(tab.page.get_by_role("group", name="Version 2 of 3")).to_be_visible()
    tab.await_saved()
    replies = [node["text"] for node in stored(server, "stories", story)["nodes"][1:]]
    assert len(replies) == 3
    assert stored_texts(server, story) == ["Name a colour.", replies[1]]


def test_instruct_draws_markdown_folds_reasoning_and_fetches_nothing(tab, server):
    story = create_story(server, mode="instruct")
    picture = f"{server.url}/seen.png"
    text = f"**Yes** ![x]({picture}) <img src={picture}>\n```py\nprint('<b>')\n```"
    node = {"id": "a", "parent": "", "role": "assistant", "text": text, "reasoning": "Hmm, why?"}
    edit = {"id": "e", "ops": [{"op": "add", "node": node, "was": None}]}
    server.post(f"{LIBRARY}/stories/{story}/edits", edit)
    tab.open_story(story)
    expect(tab.bodies.locator("strong")).to_have_text("Yes")
    expect(tab.bodies.locator("pre")).to_have_text("print('<b>')")
    expect(tab.bodies.locator("img, b")).to_have_count(0)
    expect(tab.page.get_by_text("Hmm, why?")).to_be_hidden()
    tab.page.get_by_text("Reasoning").click()
    expect(tab.page.get_by_text("Hmm, why?")).to_be_visible()


def test_another_candidate_begins_a_branch(tab, server):
    story = create_story(server, [OPENING], sampling=BRIEF | {"seed": 1})
    tab.open_story(story).write("Write")
    tab.press("Token probabilities")
    tab.page.locator(".token").first.hover()
    rival = tab.dialog.locator(".rival[aria-current=false]").first
    expect(rival).to_contain_text("%")
    word = rival.locator(".grow").inner_text()
    tab.await_reply(rival.click)
    assert stored_texts(server, story)[1].strip().startswith(word)
    expect(tab.page.get_by_role("group", name="Version 2 of 2")).to_be_visible()

    tab.page.get_by_role("application").press("ArrowRight")
    tab.page.keyboard.press("Enter")
    expect(tab.dialog.get_by_role("button").first).to_be_focused()

    tab.page.keyboard.press("Escape")
    tab.page.keyboard.type("Z!")
    expect(tab.manuscript).to_have_value(re.compile("Z!$"))
    tab.press("Token probabilities")
    tab.page.locator(".token").first.click()
    expect(tab.dialog).to_be_visible()
    expect(tab.visit("trash").dialog).to_have_count(0)
