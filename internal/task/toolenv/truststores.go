package toolenv

import (
	"context"
	"crypto/sha1"
	"crypto/x509"
	"database/sql"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"strconv"
	"strings"

	_ "modernc.org/sqlite" // the driver for NSS's database
)

func certificates(file []byte) (all [][]byte) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			all = append(all, block.Bytes)
		}
	}
	return all
}

// javaStore writes certificates in the JKS format, which every Java reads, under the usual password.
func javaStore(certificates [][]byte) (store []byte) {
	const magic, version, trusted = 0xfeedfeed, 2, 2
	numbers := func(all ...uint32) {
		for _, number := range all {
			store = binary.BigEndian.AppendUint32(store, number)
		}
	}
	name := func(name string) { store = append(binary.BigEndian.AppendUint16(store, uint16(len(name))), name...) }
	numbers(magic, version, uint32(len(certificates)))
	for i, certificate := range certificates {
		numbers(trusted)
		name(strconv.Itoa(i))
		numbers(0, 0) // its date
		name("X.509")
		numbers(uint32(len(certificate)))
		store = append(store, certificate...)
	}
	// The password in UTF-16, and a phrase that the format fixes.
	sum := sha1.Sum(append([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"), store...))
	return append(store, sum[:]...)
}

// nssStore writes certificates as a cert9.db of NSS, the only roots that every
// Chromium takes from a user. It has a column for each attribute of PKCS #11.
func nssStore(certificates [][]byte) (store []byte, _ error) {
	const (
		common = "a0, a1, a2, a170, a3, a81, a82"                        // class, token, private, modifiable, label, issuer, serial
		ofCert = "a80, a11, a101, a102"                                  // type, value, subject, key id
		ofUse  = "ace5363b4, ace536358, ace536359, ace53635a, ace53635b" // SHA-1; trust for servers, clients, code and mail
		unset  = "ace5363b5, ace536360, ace534352"                       // NSS asks for these too

		certificateClass, trustClass, trustedRoot, mustVerify = 1, 0xce534353, 0xce534352, 0xce534353
	)
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	_, err = conn.ExecContext(ctx, fmt.Sprintf("CREATE TABLE nssPublic (id PRIMARY KEY, %s, %s, %s, %s)", common, ofCert, ofUse, unset))
	number := func(n uint32) []byte { return binary.BigEndian.AppendUint32(nil, n) }
	for i, der := range certificates {
		c, unreadable := x509.ParseCertificate(der)
		if unreadable != nil {
			continue
		}
		serial, _ := asn1.Marshal(c.SerialNumber) // it was read from there
		insert := func(id int, class uint32, columns string, values ...any) error {
			values = append([]any{id, number(class), []byte{1}, []byte{0}, []byte{1}, []byte("escrow " + strconv.Itoa(i)), c.RawIssuer, serial}, values...)
			_, err := conn.ExecContext(ctx, fmt.Sprintf("INSERT INTO nssPublic (id, %s, %s) VALUES (?%s)", common, columns, strings.Repeat(", ?", len(values)-1)), values...)
			return err
		}
		sum := sha1.Sum(der)
		err = errors.Join(err, insert(2*i+1, certificateClass, ofCert, number(0), der, c.RawSubject, sum[:]),
			insert(2*i+2, trustClass, ofUse, sum[:], number(trustedRoot), number(mustVerify), number(mustVerify), number(mustVerify)))
	}
	err = errors.Join(err, conn.Raw(func(driver any) (err error) {
		store, err = driver.(interface{ Serialize() ([]byte, error) }).Serialize()
		return err
	}))
	return store, err
}
