// Command dolt-server serves Dolt on loopback, for tests on a machine with no dolt command.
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
	"strings"

	"github.com/dolthub/dolt/go/libraries/doltcore/doltdb"
	"github.com/dolthub/dolt/go/libraries/doltcore/env"
	"github.com/dolthub/dolt/go/libraries/doltcore/sqle"
	"github.com/dolthub/dolt/go/libraries/doltcore/sqle/dsess"
	"github.com/dolthub/dolt/go/libraries/doltcore/table/editor"
	"github.com/dolthub/dolt/go/libraries/utils/config"
	"github.com/dolthub/dolt/go/libraries/utils/filesys"
	gms "github.com/dolthub/go-mysql-server"
	"github.com/dolthub/go-mysql-server/server"
	"github.com/dolthub/go-mysql-server/sql"
	"github.com/dolthub/go-mysql-server/sql/analyzer"
	"github.com/dolthub/vitess/go/mysql"
)

// databases lets a session use a database that is younger than it, as a current Dolt does.
type databases struct{ sqle.DoltDatabaseProvider }

func (d databases) RevisionDbState(ctx context.Context, name string) (dsess.InitialDbState, error) {
	if strings.Contains(name, "/") {
		return d.DoltDatabaseProvider.RevisionDbState(ctx, name)
	}
	database, err := d.Database(sql.NewContext(ctx), name)
	if err != nil {
		return dsess.InitialDbState{}, err
	}
	return sqle.GetInitialDBState(ctx, database.(sqle.SqlDatabase))
}

// AllDatabases has only the current one, except for SHOW. Each CALL would otherwise open every commit that was ever read.
func (d databases) AllDatabases(ctx *sql.Context) []sql.Database {
	if strings.HasPrefix(strings.ToUpper(ctx.Query()), "SHOW") {
		return d.DoltDatabaseProvider.AllDatabases(ctx)
	}
	if current, err := d.Database(ctx, ctx.GetCurrentDatabase()); err == nil {
		return []sql.Database{current}
	}
	return nil
}

// reopen gives the databases that an earlier run left in the folder.
func reopen(folder string, files filesys.Filesys) (found []sql.Database) {
	for _, entry := range must(os.ReadDir(folder)) {
		if !entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		own := must(files.WithWorkingDir(entry.Name()))
		stored := env.Load(context.Background(), env.GetCurrentUserHomeDir, own, doltdb.LocalDirDoltDB, "")
		if stored.DBLoadError == nil && stored.RSLoadErr == nil {
			options := editor.Options{Deaf: stored.DbEaFactory()}
			found = append(found, sqle.NewDatabase(entry.Name(), stored.DbData(), options))
		} else if err := files.Delete(entry.Name(), true); err != nil { // That run died while making it.
			log.Fatal(err)
		}
	}
	return found
}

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
	// Dolt would otherwise keep its global settings in the home folder.
	if err := os.Setenv("DOLT_ROOT_PATH", *folder); err != nil {
		log.Fatal(err)
	}
	files := must(filesys.LocalFilesysWithWorkingDir(*folder))
	all := databases{sqle.NewDoltDatabaseProvider("main", files, reopen(*folder, files)...)}
	engine := gms.New(analyzer.NewDefault(all), &gms.Config{TemporaryUsers: []gms.TemporaryUser{{Username: "root"}}})
	author := config.NewMapConfig(map[string]string{env.UserNameKey: "test", env.UserEmailKey: "test@localhost"})
	newSession := func(ctx context.Context, conn *mysql.Conn, host string) (sql.Session, error) {
		base := must(server.DefaultSessionBuilder(ctx, conn, host)).(*sql.BaseSession)
		session := must(dsess.NewDoltSession(sql.NewContext(ctx), base, all, author))
		return session, session.SetSessionVariable(sql.NewContext(ctx), sql.AutoCommitSessionVar, true)
	}
	log.Fatal(must(server.NewServer(settings, engine, newSession, nil)).Start())
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
