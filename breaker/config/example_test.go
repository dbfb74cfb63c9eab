package config_test

import (
	"fmt"
	"log"

	"github.com/fusebox/fusebox/breaker"
	"github.com/fusebox/fusebox/breaker/config"
)

func ExampleWatch() {
	reg := breaker.NewRegistry()
	stop, warnings, err := config.Watch(reg, "../../testdata/settings/application.yml", func(warnings []string, err error) {
		log.Println("reloaded:", warnings, err)
	})
	defer stop()
	fmt.Println(warnings, err)

	for _, s := range reg.Command("UserClient#get(String,Integer)").Settings() {
		if s.Layer != breaker.BuiltIn {
			fmt.Printf("%s = %s (%s)\n", s.Name, s.Value, s.Layer)
		}
	}
	// Output:
	// [] <nil>
	// Pool = "users" (file)
	// Timeout = 300ms (file)
	// VolumeThreshold = 10 (file default)
	// CoreSize = 5 (file)
	// QueueSize = 5 (file)
	// QueueThreshold = 3 (file)
}
