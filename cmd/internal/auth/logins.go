package auth

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/crypto/bcrypt"

	"github.com/fusebox/fusebox/internal/textfile"
)

// Secrets are looked up by their digests, so the time that takes says nothing about them.
type digest = [sha256.Size]byte

type logins struct {
	tokens map[digest]Principal
	hashes map[string][]byte
	// dummyHash is checked for an unknown user, so that the time does not tell which users exist.
	dummyHash []byte
	// bcrypt is slow on purpose. verified spares a browser from paying for it at each request,
	// and hashing keeps wrong guesses to one core.
	verified sync.Map // of digest
	hashing  chan struct{}
}

func readLogins(usersFile, tokenFile string) (*logins, error) {
	if usersFile == "" && tokenFile == "" {
		return nil, nil
	}
	l := &logins{tokens: map[digest]Principal{}, hashes: map[string][]byte{}, hashing: make(chan struct{}, 1)}
	if err := eachLine(tokenFile, "a token", func(number int, token string) bool {
		l.tokens[sha256.Sum256([]byte(token))] = Principal{Name: fmt.Sprint("token:", number)}
		return true
	}); err != nil {
		return nil, err
	}
	return l, eachLine(usersFile, "user:bcrypt-hash, as from htpasswd -nB", func(_ int, line string) bool {
		user, hash, _ := strings.Cut(line, ":")
		l.hashes[user], l.dummyHash = []byte(hash), []byte(hash)
		_, err := bcrypt.Cost(l.dummyHash)
		return err == nil
	})
}

func eachLine(path, expected string, take func(number int, line string) bool) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path, textfile.DefaultLimit)
	taken := 0
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		taken++
		if !take(i+1, line) {
			return fmt.Errorf("%s: line %d: expected %s", path, i+1, expected)
		}
	}
	if err == nil && taken == 0 {
		err = fmt.Errorf("%s: empty; expected %s on each line", path, expected)
	}
	return err
}

func (l *logins) identify(r *http.Request) (Principal, bool) {
	user, password, basic := r.BasicAuth()
	if !basic {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !strings.EqualFold(scheme, "Bearer") {
			return Principal{}, false
		}
		return l.byToken(strings.TrimSpace(token))
	}
	// A browser gives a token as the password. The user name beside it proves nothing, and is not used.
	if principal, isToken := l.byToken(password); isToken {
		return principal, true
	}
	if !l.checkPassword(r.Context(), user, password) {
		return Principal{}, false
	}
	return Principal{Name: user}, true
}

func (l *logins) byToken(token string) (Principal, bool) {
	principal, known := l.tokens[sha256.Sum256([]byte(token))]
	return principal, known
}

func (l *logins) checkPassword(ctx context.Context, user, password string) bool {
	login := sha256.Sum256([]byte(user + ":" + password))
	if _, known := l.verified.Load(login); known {
		return true
	}
	select {
	case l.hashing <- struct{}{}:
		defer func() { <-l.hashing }()
	case <-ctx.Done():
		return false
	}
	hash, exists := l.hashes[user]
	if !exists {
		hash = l.dummyHash
	}
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil || !exists {
		return false
	}
	l.verified.Store(login, nil)
	return true
}
