"""Email goes to a real SMTP server. For chat services, Apprise's real plug-ins post to a stand-in."""

import pytest
import structlog
from apprise.plugins.discord import NotifyDiscord
from apprise.plugins.slack import NotifySlack
from apprise.plugins.telegram import NotifyTelegram

from standwatch.plugin import Permanent, Transient
from standwatch.spec import secrets
from tests.adapters.service import Service

LINK = "https://agent.example.com/runs/1?a=1"
HOSTILE = "<!channel> @everyone <b>bold</b> [here](https://example.com) & "


async def test_without_urls_the_message_goes_to_the_log(plugins):
    with structlog.testing.capture_logs() as logged:
        await plugins.act("notify", urls=[""], title="Disk", body={"free": 1})
    assert [(line["title"], line["body"]) for line in logged] == [("Disk", '{"free":1}')]


async def test_a_webhook_gets_the_text_unchanged_but_for_secrets(plugins, service):
    secrets.register("hunter22")
    await plugins.act(
        "notify", urls=f"json://{service.address}", title="T", body=f"{HOSTILE}hunter22", link=LINK
    )
    (request,) = service.requests
    assert (request.json["title"], request.json["message"]) == ("T", f"{HOSTILE}{secrets.MASK}\n{LINK}")


async def test_an_email_carries_no_markup_and_no_added_header(plugins, mailpit):
    mailpit.clear()
    url = f"mailto://127.0.0.1:{mailpit.smtp_port}?from=agent@example.com&to=ops@example.com"
    await plugins.act("notify", urls=[url], title="Größe\r\nBcc: x@example.com", body=HOSTILE, link=LINK)
    (mail,) = mailpit.messages()
    assert (mail["Subject"], mail["Bcc"]) == ("Größe Bcc: x@example.com", [])
    assert "<b>" not in mail["HTML"] and "<b>bold</b>" in mail["Text"] and LINK in mail["Text"]


@pytest.mark.parametrize("keys", [{"body": HOSTILE * 200, "link": LINK}, {"body": HOSTILE * 200 + LINK}])
async def test_a_long_slack_message_is_cut_pings_nobody_and_keeps_its_link(
    plugins, service, monkeypatch, keys
):
    monkeypatch.setattr(NotifySlack, "webhook_url", service.url)
    service.answer = lambda _: (200, b"ok")
    await plugins.act("notify", urls=["slack://T1/B2/c3"], title="<!here>", **keys)
    (request,) = service.requests
    (attachment,) = request.json["attachments"]
    assert "<" not in attachment["text"] + attachment["title"]
    assert 2900 < len(attachment["text"]) <= 3000 and attachment["text"].endswith(f"[cut]\n{LINK}")


async def test_discord_gets_at_most_2000_characters_and_no_mention(plugins, service, monkeypatch):
    monkeypatch.setattr(NotifyDiscord, "notify_url", service.url)
    await plugins.act(
        "notify", urls=[f"discord://{'1' * 24}/{'t' * 64}"], title="T" * 300, body=HOSTILE * 200, link=LINK
    )
    (request,) = service.requests
    content = request.json["content"]
    assert len(content) <= 2000 and content.endswith(LINK)
    assert "@everyone" not in content and "](" not in content


async def test_telegram_is_cut_by_its_size_after_escaping(plugins, service, monkeypatch):
    monkeypatch.setattr(NotifyTelegram, "notify_url", f"{service.url}/bot")
    service.answer = lambda _: (200, {"ok": True, "result": {}})
    await plugins.act(
        "notify", urls=["tgram://123456789:abcdefg_hijklmnop/100"], title="<i>", body=HOSTILE * 200, link=LINK
    )
    (request,) = service.requests
    text = request.json["text"]
    assert len(text) <= 4096 and LINK in text and "<b>bold" not in text and "<i>" not in text


async def test_a_retry_goes_only_to_the_service_that_failed(plugins, service):
    with Service(lambda _: (500, b"")) as flaky:
        keys = {"urls": [f"json://{service.address}", f"json://{flaky.address}"], "body": "b"}
        with pytest.raises(Transient, match="did not take the message"):
            await plugins.act("notify", **keys)
        flaky.answer = service.answer
        await plugins.act("notify", **keys)
    assert (len(service.requests), len(flaky.requests)) == (1, 2)


async def test_a_url_that_apprise_cannot_use_fails_without_showing_it_and_the_rest_are_sent(plugins, service):
    with pytest.raises(Permanent, match="nosuch://") as failure:
        await plugins.act(
            "notify", urls=["nosuch://token-1", f"json://{service.address}"], title="Only a title", body=None
        )
    assert "token-1" not in str(failure.value)
    assert service.requests[0].json["message"] == "Only a title"
