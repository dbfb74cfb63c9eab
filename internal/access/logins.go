package access

import (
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
	tokens map[digest]bool
	hashes map[string][]byte
	// decoy is checked for an unknown user, so that the time does not tell which users exist.
	decoy []byte
	// bcrypt is slow on purpose. verified spares a browser from paying for it at each request,
	// and hashing keeps wrong guesses to one core.
	verified sync.Map // of digest
	hashing  chan struct{}
}

func readLogins(usersFile, tokenFile string) (*logins, error) {
	if usersFile == "" && tokenFile == "" {
		return nil, nil
	}
	l := &logins{tokens: map[digest]bool{}, hashes: map[string][]byte{}, hashing: make(chan struct{}, 1)}
	if err := eachLine(tokenFile, "a token", func(token string) bool {
		l.tokens[sha256.Sum256([]byte(token))] = true
		return true
	}); err != nil {
		return nil, err
	}
	return l, eachLine(usersFile, "user:bcrypt-hash, as from htpasswd -nB", func(line string) bool {
		user, hash, _ := strings.Cut(line, ":")
		l.hashes[user], l.decoy = []byte(hash), []byte(hash)
		_, err := bcrypt.Cost(l.decoy)
		return err == nil
	})
}

func eachLine(path, expected string, take func(line string) bool) error {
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
		if !take(line) {
			return fmt.Errorf("%s: line %d: expected %s", path, i+1, expected)
		}
	}
	if err == nil && taken == 0 {
		err = fmt.Errorf("%s: empty; expected %s on each line", path, expected)
	}
	return err
}

func (l *logins) admit(r *http.Request) bool {
	user, password, basic := r.BasicAuth()
	if !basic {
		scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		return strings.EqualFold(scheme, "Bearer") && l.tokens[sha256.Sum256([]byte(strings.TrimSpace(token)))]
	}
	login := sha256.Sum256([]byte(user + ":" + password))
	if _, known := l.verified.Load(login); known || l.tokens[sha256.Sum256([]byte(password))] {
		return true
	}
	select {
	case l.hashing <- struct{}{}:
		defer func() { <-l.hashing }()
	case <-r.Context().Done():
		return false
	}
	hash, exists := l.hashes[user]
	if !exists {
		hash = l.decoy
	}
	if bcrypt.CompareHashAndPassword(hash, []byte(password)) != nil || !exists {
		return false
	}
	l.verified.Store(login, nil)
	return true
}
