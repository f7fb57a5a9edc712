package dns

import (
	"encoding/json"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/proa-project/proa/internal/runtime/supervisor"
)

// standInName, as argv[0], makes this executable a server that answers from a journal.
const standInName = "proa-dns"

// StandIn returns the command that answers on a server's sockets, from its Journal, once it has
// gone. The config's paths must be absolute.
func StandIn(config Config) (*supervisor.StandIn, error) {
	text, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	return &supervisor.StandIn{Args: []string{standInName, string(text)}, Sockets: []string{config.socketName("udp"), config.socketName("tcp")}}, nil
}

func init() {
	if len(os.Args) != 2 || os.Args[0] != standInName {
		return
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if err := standIn(os.Args[1], log); err != nil {
		log.Error("DNS questions must wait for Proa", "error", err)
		syscall.Exit(1)
	}
	syscall.Exit(0)
}

func standIn(text string, log *slog.Logger) error {
	_ = os.WriteFile("/proc/self/comm", []byte(standInName), 0) // Only for ps to show.
	config := Config{Log: log}
	if err := json.Unmarshal([]byte(text), &config); err != nil {
		return err
	}
	last, err := readJournal(config.Journal)
	if err != nil {
		return err
	}
	inherited := map[string]uintptr{config.socketName("udp"): supervisor.FirstSocketFD, config.socketName("tcp"): supervisor.FirstSocketFD + 1}
	config.Keep = func(name string, _ func() (*os.File, error)) (*os.File, error) {
		return os.NewFile(inherited[name], name), nil
	}
	config.Journal = "" // It is the next Proa's to write.
	server, err := Listen(config)
	if err != nil {
		return err
	}
	relieved := make(chan os.Signal, 1)
	signal.Notify(relieved, syscall.SIGTERM)
	server.serve(last)
	<-relieved
	return server.Close()
}
