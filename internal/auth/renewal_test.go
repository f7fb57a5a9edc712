package auth

import (
	"errors"
	"net/http"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestASavedCredentialNeverExpiresThoughSavingFailsAtTimes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority, err := NewAuthority()
		if err != nil {
			t.Fatal(err)
		}
		credential := authority.ClientCredential("admin")
		saved, _ := credential.TLS()
		var attempts, failures int
		var mu sync.Mutex
		go credential.Follow(t.Context(), func() (err error) {
			mu.Lock()
			defer mu.Unlock()
			if attempts++; attempts%2 == 1 {
				return errors.New("the disk is full")
			}
			saved, err = credential.TLS()
			return err
		}, func(error) { failures++ })
		for range 36 {
			<-time.After(30*24*time.Hour + time.Minute)
			synctest.Wait()
			mu.Lock()
			left := time.Until(saved.Leaf.NotAfter)
			if mu.Unlock(); left < 100*24*time.Hour {
				t.Fatalf("the saved certificate has %v left", left)
			}
		}
		if attempts != 8 || failures != 4 {
			t.Errorf("four renewals took %d attempts, of which %d failed", attempts, failures)
		}
	})
}

func TestAUserPassesThroughAFrontProxyWholeAndAlone(t *testing.T) {
	user := &User{Name: "kim", UID: "7", Groups: []string{"a", "b"}, Extra: map[string][]string{"example.com/Scope: 100%": {"x", "y"}}}
	header := http.Header{UserHeader: {"root"}, UIDHeader: {"0"}, ExtraHeaderPrefix + "Admin": {"true"}}
	if user.SetProxyHeaders(header); !reflect.DeepEqual(FromProxyHeaders(header), user) {
		t.Errorf("%v names %+v", header, FromProxyHeaders(header))
	}
}
