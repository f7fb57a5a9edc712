package authn

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/proa-project/proa/internal/auth"
)

// readText reads a file that a person may have saved with a byte order mark.
func readText(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	return bytes.TrimPrefix(text, []byte("\ufeff")), err
}

func (a *Authenticator) readFixedTokens() error {
	if a.TokenFile == "" {
		return nil
	}
	text, err := readText(a.TokenFile)
	if err == nil {
		a.fixed, err = parseFixedTokens(text)
	}
	if err != nil {
		return fmt.Errorf("--token-auth-file %s: %w", a.TokenFile, err)
	}
	return nil
}

func parseFixedTokens(text []byte) (map[digest]*auth.User, error) {
	users := map[digest]*auth.User{}
	rows := csv.NewReader(bytes.NewReader(text))
	rows.FieldsPerRecord, rows.Comment = -1, '#'
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return users, nil
		} else if err != nil {
			return nil, err
		}
		if line, _ := rows.FieldPos(0); len(row) < 3 || row[0] == "" || row[1] == "" {
			return nil, fmt.Errorf("line %d needs a token, a user name and a UID", line)
		}
		var groups []string
		if len(row) > 3 && row[3] != "" {
			groups = strings.Split(row[3], ",")
		}
		users[sha256.Sum256([]byte(row[0]))] = &auth.User{Name: row[1], UID: row[2], Groups: authenticated(row[1], groups)}
	}
}
