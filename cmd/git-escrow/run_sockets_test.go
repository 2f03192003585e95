package main

import (
	"io"
	"testing"

	"golang.org/x/net/websocket"

	"example.com/git-escrow/testrepos"
)

func TestNodeSpeaksHTTP2AndOpensAnAllowedWebSocket(t *testing.T) {
	w := newNetworkWorld(t, "", "node")
	w.reply("docs.test/", "the manual")
	w.mux.Handle("live.test/", websocket.Server{Handler: func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }})
	w.work.Commit("Add a client", testrepos.Files{"client.js": `
		const session = require("http2").connect("https://docs.test");
		session.request({ ":path": "/" }).on("data", (page) => console.log(session.alpnProtocol + " gave " + page)).on("end", () => session.close());
		const socket = new WebSocket("wss://live.test/feed");
		socket.onopen = () => socket.send("hello");
		socket.onmessage = ({ data }) => { console.log("heard " + data); socket.close(); };
		socket.onerror = () => console.log("no socket");`})
	const script = "node --experimental-websocket client.js"
	w.wantAll(w.task(exitHeld, script), "h2 gave the manual", "no socket")
	if len(w.got("GET live.test")) > 0 {
		t.Error("the WebSocket was opened unasked")
	}
	w.approveOnly("request")
	w.wantAll(w.task(0, script), "heard hello")
	w.wantNothingHeld()
}
