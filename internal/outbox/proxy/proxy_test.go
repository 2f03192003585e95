package proxy

import (
	"bufio"
	"net/http"
	"net/netip"
	"net/textproto"
	"strings"
	"testing"
)

// A head that net/http takes is refused if it has two framings, whatever else it and its body say.
func FuzzFraming(f *testing.F) {
	const line, both = "POST /a HTTP/1.1", "\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\ncontent-LENGTH: 3\r\n"
	f.Add(line + both + "\r\n0\r\n\r\n")
	f.Add(line + both + "Note: " + line + "\r\n\r\n")
	f.Add(line + both + "\r\n12\r\n" + line + "\r\n\r\n")
	f.Add("POST /a HTTP/1.0\nTransfer-Encoding: chunked\n\n")
	f.Add(line + "\r\nNote: a\r\n Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n")
	f.Add("GET http://a.test/ HTTP/1.1\r\nHost: A.test:80\r\n\r\n")
	f.Fuzz(func(t *testing.T, sent string) {
		r, err := http.ReadRequest(bufio.NewReader(strings.NewReader(sent)))
		if err != nil {
			return
		}
		plain := textproto.NewReader(bufio.NewReader(strings.NewReader(sent)))
		first, _ := plain.ReadLine()
		header, _ := plain.ReadMIMEHeader()
		twice := header["Transfer-Encoding"] != nil && (header["Content-Length"] != nil || !r.ProtoAtLeast(1, 1))
		err = (&Conn{recent: []byte(sent)}).CheckFraming(r)
		if twice && err == nil || !twice && err != nil && r.URL.Scheme == "" && strings.Count(sent, first) == 1 {
			t.Fatalf("two framings: %v; the check says %v", twice, err)
		}
	})
}

// This dials nothing.
func TestWhichAddressesArePrivate(t *testing.T) {
	for want, addresses := range map[bool]string{
		true: `127.0.0.1 127.9.9.9 0.0.0.0 0.1.2.3 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1
			255.255.255.255 :: ::1 fe80::1%eth0 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::`,
		false: `192.0.2.1 172.32.0.1 100.128.0.1 203.0.113.9 2001:db8::1 ::ffff:192.0.2.1 64:ff9b::192.0.2.1 2002:c000:201::`,
	} {
		for address := range strings.FieldsSeq(addresses) {
			if isPrivate(netip.MustParseAddr(address)) != want {
				t.Errorf("%s: want private = %v", address, want)
			}
		}
	}
}
