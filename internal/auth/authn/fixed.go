package authn

import (
	"bytes"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/proa-project/proa/internal/auth"
	"github.com/proa-project/proa/internal/configfile"
)

func (a *Authenticator) readFixedTokens() error {
	if a.TokenFile == "" {
		return nil
	}
	text, err := configfile.Text(a.TokenFile)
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
	rows.FieldsPerRecord, rows.Comment, rows.TrimLeadingSpace = -1, '#', true
	for {
		row, err := rows.Read()
		if errors.Is(err, io.EOF) {
			return users, nil
		} else if err != nil {
			return nil, err
		}
		for i := range row {
			row[i] = strings.TrimSpace(row[i])
		}
		sum := sha256.Sum256([]byte(row[0]))
		switch line, _ := rows.FieldPos(0); {
		case strings.Join(row, "") == "":
			continue
		case len(row) < 3 || row[0] == "" || row[1] == "":
			return nil, fmt.Errorf("line %d needs a token, a user name and a UID, with commas between them", line)
		case len(row) > 4 && strings.Join(row[4:], "") != "":
			return nil, fmt.Errorf(`line %d has more than four columns: write several groups as "one,two"`, line)
		case users[sum] != nil:
			return nil, fmt.Errorf("line %d repeats the token of %s", line, users[sum].Name)
		}
		var groups []string
		if len(row) > 3 && row[3] != "" {
			for group := range strings.SplitSeq(row[3], ",") {
				groups = append(groups, strings.TrimSpace(group))
			}
		}
		users[sum] = &auth.User{Name: row[1], UID: row[2], Groups: authenticated(row[1], groups)}
	}
}
