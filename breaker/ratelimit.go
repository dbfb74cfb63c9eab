package breaker

import (
	"cmp"
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/fusebox/fusebox/internal/setting"
)

// rateLimiter is a rate.Limiter that reads the clock under a lock. rate.Limiter reads the clock
// before it takes its own lock, so a caller that is delayed in between sets the limiter's time back,
// and the same stretch of time then earns its tokens twice.
type rateLimiter struct {
	// mu makes reading the clock and taking a token one step.
	mu     sync.Mutex
	tokens *rate.Limiter
}

// rateLimiterFor returns nil if there is no limit. It keeps an old limiter whose settings have
// not changed, or each reload would hand out a new burst.
func rateLimiterFor(v *settingValues, old *rateLimiter) *rateLimiter {
	perSecond := float64(v.number(setting.RateLimit)) / setting.RateUnit
	if perSecond == 0 {
		return nil
	}
	limit := rate.Limit(perSecond)
	burst := cmp.Or(int(v.number(setting.Burst)), int(math.Ceil(perSecond)))
	if old != nil && old.tokens.Limit() == limit && old.tokens.Burst() == burst {
		return old
	}
	return &rateLimiter{tokens: rate.NewLimiter(limit, burst)}
}

func (l *rateLimiter) allow() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.tokens.Allow()
}

func (l *rateLimiter) untilRoom() time.Duration {
	return time.Duration(max(0, 1-l.tokens.Tokens()) / float64(l.tokens.Limit()) * float64(time.Second))
}
