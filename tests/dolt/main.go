// Command dolt-server serves a folder of Dolt databases on loopback, for tests on a machine with no dolt command.
//
// It is Dolt's own engine and storage, from the Go module, and links none of Dolt's telemetry.
// Its only user is root, with no password.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/dolthub/dolt/go/cmd/dolt/commands/engine"
	"github.com/dolthub/dolt/go/libraries/doltcore/env"
	_ "github.com/dolthub/dolt/go/libraries/doltcore/sqle/dfunctions"
	"github.com/dolthub/dolt/go/libraries/utils/config"
	"github.com/dolthub/dolt/go/libraries/utils/filesys"
	gms "github.com/dolthub/go-mysql-server"
	"github.com/dolthub/go-mysql-server/server"
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/vitess/go/mysql"
)

func main() {
	folder := flag.String("data-dir", ".", "the folder of the databases")
	port := flag.Int("port", 3306, "the port on 127.0.0.1")
	cert := flag.String("tls-cert", "", "a PEM certificate, to offer TLS")
	key := flag.String("tls-key", "", "its PEM key")
	flag.Parse()

	settings := server.Config{Protocol: "tcp", Address: fmt.Sprintf("127.0.0.1:%d", *port)}
	if *cert != "" {
		pair := must(tls.LoadX509KeyPair(*cert, *key))
		settings.TLSConfig = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	dolt := open(*folder)
	session := func(ctx context.Context, conn *mysql.Conn, host string) (sql.Session, error) {
		base, err := server.DefaultSessionBuilder(ctx, conn, host)
		if err != nil {
			return nil, err
		}
		return dolt.NewDoltSession(ctx, base.(*sql.BaseSession))
	}
	log.Fatal(must(server.NewServer(settings, dolt.GetUnderlyingEngine(), session, nil)).Start())
}

func open(folder string) *engine.SqlEngine {
	// Dolt would otherwise keep its global settings in the home folder.
	if err := os.Setenv("DOLT_ROOT_PATH", folder); err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	author := config.NewMapConfig(map[string]string{env.UserNameKey: "test", env.UserEmailKey: "test@localhost"})
	files := must(filesys.LocalFilesysWithWorkingDir(folder))
	databases := must(env.MultiEnvForDirectory(ctx, author, files, "test"))
	users := []gms.TemporaryUser{{Username: "root"}}
	return must(engine.NewSqlEngine(ctx, databases, engine.FormatTabular, "", false, users, true))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
