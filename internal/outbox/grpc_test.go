package outbox

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"example.com/git-escrow/internal/approvers"
	"example.com/git-escrow/internal/ledger"
	"example.com/git-escrow/testrepos"
)

// serveGRPC starts a server that repeats each message of any method, with the caller's login
// before it. Watch never ends. It returns its host, and counts the calls.
func (w *world) serveGRPC(secure bool, calls *atomic.Int32) string {
	options := []grpc.ServerOption{grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		calls.Add(1)
		login := strings.Join(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), "")
		method, _ := grpc.MethodFromServerStream(stream)
		if strings.HasSuffix(method, "/Fail") {
			return status.Error(codes.NotFound, "no such thing for "+login)
		}
		stream.SetTrailer(metadata.Pairs("seen", login))
		for message := new(wrapperspb.StringValue); stream.RecvMsg(message) == nil; {
			if err := stream.SendMsg(wrapperspb.String(login + message.Value)); err != nil {
				return err
			}
		}
		if strings.HasSuffix(method, "/Watch") {
			<-stream.Context().Done()
		}
		return nil
	})}
	if secure {
		leaf, err := w.servers.Leaf("localhost")
		w.must(err)
		options = append(options, grpc.Creds(credentials.NewTLS(&tls.Config{Certificates: []tls.Certificate{*leaf}})))
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	w.must(err)
	server := grpc.NewServer(options...)
	go func() { _ = server.Serve(listener) }()
	w.Cleanup(server.Stop)
	return strings.Replace(listener.Addr().String(), "127.0.0.1", "localhost", 1)
}

func (r *run) grpcClient(host string, secure bool) *grpc.ClientConn {
	trust := insecure.NewCredentials()
	if secure {
		trust = credentials.NewTLS(r.client.Transport.(*http.Transport).TLSClientConfig)
	}
	client, err := grpc.NewClient("passthrough:///"+host, grpc.WithTransportCredentials(trust), grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		conn, reader := r.dial("CONNECT %[1]s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", host)
		r.statusFrom(reader)
		return conn, nil
	}))
	r.must(err)
	r.Cleanup(func() { client.Close() })
	return client
}

func TestGRPCCallsAreHeldLikeOtherWrites(t *testing.T) {
	for _, secure := range []bool{true, false} {
		w := newWorld(t)
		var calls atomic.Int32
		host, token := w.serveGRPC(secure, &calls), noise(24)
		w.env = append(w.env, "RPC_TOKEN="+token)
		w.open("[network]\nallow_private = ['%s']\n[[credentials]]\nhost = '%[1]s'\nenv = 'RPC_TOKEN'", host)
		client, hidden := w.start(Session{}).grpcClient(host, secure), "Bearer "+strings.Repeat("*", len(token))
		var trailer metadata.MD
		call := func(want, method, message string) {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			var got wrapperspb.StringValue
			err := client.Invoke(ctx, "/shop.Orders/"+method, wrapperspb.String(message), &got, grpc.Trailer(&trailer), grpc.UseCompressor("gzip"))
			if said := fmt.Sprint(got.Value, err); !strings.Contains(said, want) {
				t.Fatalf("%s gave %q, want %q", method, said, want)
			}
		}
		call("PermissionDenied desc = escrow: held as", "Place", "two pears")
		id := w.nextHeld()
		if !strings.Contains(w.shown(id), "two pears") || calls.Load() != 0 {
			t.Errorf("after %d calls it is shown as %s", calls.Load(), w.shown(id))
		}
		w.remember(id, approvers.ForTask)
		for _, message := range []string{"two pears", "one fig"} { // a kept reply, and one that streams
			if call(hidden+message, "Place", message); fmt.Sprint(trailer["seen"]) != "["+hidden+"]" {
				t.Errorf("the trailer is %q", trailer)
			}
		}
		call("held as", "Fail", "")
		w.remember(w.nextHeld(), approvers.ForTask)
		call("NotFound desc = no such thing for "+hidden, "Fail", "")
		call("NotFound desc = no such thing for "+hidden, "Fail", "again")
		if call("the body holds a secret", "Place", "key "+testrepos.MadeUpToken()); calls.Load() != 4 {
			t.Errorf("the server had %d calls", calls.Load())
		}
	}
}

func TestGRPCStreamsGoOnOnceAllowed(t *testing.T) {
	w := newWorld(t)
	var calls atomic.Int32
	host, token := w.serveGRPC(true, &calls), noise(24)
	w.env = append(w.env, "RPC_TOKEN="+token)
	w.open("[network]\nallow_private = ['%s']\n[[credentials]]\nhost = '%[1]s'\nenv = 'RPC_TOKEN'", host)
	client := w.start(Session{Wait: time.Minute}).grpcClient(host, true)
	for method, rule := range map[string]string{"Watch": writeRule, "Chat": "connection"} {
		stream, err := client.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/shop.Orders/"+method)
		w.must(err)
		var talking sync.WaitGroup
		talking.Go(func() {
			// What ends as the token begins must not be kept back.
			for _, message := range []string{"first " + token[:1], "second"} {
				var got wrapperspb.StringValue
				if _ = stream.SendMsg(wrapperspb.String(message)); method == "Watch" {
					_ = stream.CloseSend()
				}
				if err := stream.RecvMsg(&got); err != nil || !strings.HasSuffix(got.Value, "***"+message) {
					t.Errorf("%s gave %q, %v", method, got.Value, err)
				}
				if method == "Watch" {
					return
				}
			}
		})
		if record := w.record(w.nextHeld()); !hasRule(record.Decision, rule) || record.State != ledger.Held {
			t.Errorf("%s is held by %v", method, record.Findings)
		}
		w.approveListener()
		talking.Wait()
	}
}

func TestAClientWithHTTP2AloneReadsFromAnyServer(t *testing.T) {
	w := newWorld(t)
	old := w.serve("https://old.test", nil)
	w.allowing("", old)
	r := w.start(Session{})
	transport := r.client.Transport.(*http.Transport)
	transport.Protocols = new(http.Protocols)
	transport.Protocols.SetHTTP2(true)
	response, err := r.client.Get(old.url)
	w.must(err)
	if response.Body.Close(); response.ProtoMajor != 2 {
		t.Errorf("it spoke %s", response.Proto)
	}
	r.expect(200, "pong", "GET", old.url, "")
	w.approve(r.expect(403, "held as", "POST", old.url, "one").id(), ledger.Released)
	r.expect(200, "pong", "POST", old.url, "one")
}
