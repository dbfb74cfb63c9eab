// Package program is what turbine and dashboard share as programs: the command line,
// logging, following targets, serving, and stopping cleanly.
package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"
)

// Run is the whole of a program. It returns when ctx ends.
type Run func(ctx context.Context, args []string, stdout, stderr io.Writer) error

// Main runs a program until Ctrl-C or SIGTERM, and reports its error in one line.
func Main(name string, run Run) {
	// Most of a program's heap is buffers and packed figures, which hold no pointers and so cost a collection
	// next to nothing. Letting it double in between, as Go does, would waste more than it saves.
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(25)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Stdout, os.Stderr); err != nil && !errors.Is(err, ErrAnswered) {
		fmt.Fprintf(os.Stderr, "%s: %s\n", name, strings.ReplaceAll(err.Error(), "\n", "; "))
		os.Exit(1)
	}
}

// ErrAnswered is what [Parse] returns once it has printed the help or the version.
var ErrAnswered = errors.New("nothing more to do")

// About is what differs between the programs' command lines.
type About struct{ Name, Description, DefaultListen string }

// Parse fills in flags, a pointer to a struct that embeds [Flags].
func Parse(about About, flags any, args []string, stdout io.Writer) error {
	answered := false
	parser, err := kong.New(flags,
		kong.Name(about.Name), kong.Description(about.Description),
		kong.Vars{"listen": about.DefaultListen, "version": about.Name + " " + version()},
		kong.Writers(stdout, stdout), kong.Exit(func(int) { answered = true }))
	if err != nil {
		return err
	}
	_, err = parser.Parse(args)
	if answered {
		return ErrAnswered
	} else if err != nil {
		return fmt.Errorf("%w (see %s --help)", err, about.Name)
	}
	return nil
}

// release is set by the linker in release archives, which are built without version control.
var release string

func version() string {
	if release != "" {
		return release + " " + runtime.Version()
	}
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version + " " + info.GoVersion
	}
	return "(unknown)"
}
